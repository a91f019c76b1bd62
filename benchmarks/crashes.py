"""Kills a small study at random moments, and checks that `dvc repro` then ends as if undisturbed.

    uv run python benchmarks/crashes.py [KILLS]

Each kill is a SIGKILL to the whole process group, of a study that started from nothing.
"""

import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from railfast.storage import file_digest, read_record

PARAMS = """
data: {sample_photos: 30}
tune: {trials: 2}
train: {models: [yolox-nano], seeds: 2, size: 64, epochs: 6, batch: 4}
evaluate: {conditions: false}
"""


def new_study(folder: Path) -> Path:
    subprocess.run(["railfast", "init", folder], check=True, capture_output=True)
    (folder / "params.yaml").write_text(PARAMS)
    return folder


def start(study: Path) -> subprocess.Popen[bytes]:
    with (study / "output.log").open("w") as log:
        return subprocess.Popen(
            ["dvc", "repro"], cwd=study, stdout=log, stderr=log, process_group=0
        )


def outcome(study: Path) -> dict[str, object]:
    (scores,) = read_record(study / "data/scores.json")["models"]
    with closing(sqlite3.connect(study / "mlflow.db")) as mlflow:
        runs = sorted(mlflow.execute("select name, status from runs"))
        versions = list(mlflow.execute("select version from model_versions"))
    return {
        "scores": [scores[key] for key in ("map50", "map50_95", "map50_95_sd")],
        "weights": [file_digest(file) for file in sorted(study.glob("data/runs/*/*.safetensors"))],
        "MLflow runs": runs,
        "versions": versions,
    }


def epochs_done(study: Path) -> dict[Path, list[float]]:
    """Each epoch is known by its duration, which a repeat would change."""
    from railfast.models.weights import read_tensors

    records = {f.parent: read_tensors(f)[1] for f in study.glob(".railfast/runs/*/checkpoint.*")}
    records |= {f.parent: read_record(f) for f in study.glob(".railfast/runs/*/run.json")}
    return {folder: [row["seconds"] for row in own["history"]] for folder, own in records.items()}


def faults_after_kill(
    study: Path, moment: float, expected: dict[str, object]
) -> tuple[str, list[str]]:
    process = start(study)
    time.sleep(moment)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    stage = (study / "output.log").read_text().rpartition("-m flows ")[2].partition("\n")[0]
    before = epochs_done(study)
    if start(study).wait():
        return stage, [(study / "output.log").read_text()[-1500:]]
    after, found = epochs_done(study), outcome(study)
    repeated = any(after[run][: len(done)] != done for run, done in before.items())
    wrong = [f"{key}: {found[key]}" for key in expected if found[key] != expected[key]]
    return stage, wrong + ["a finished epoch was repeated"] * repeated


if __name__ == "__main__":
    kills, failures = int(sys.argv[1]) if sys.argv[1:] else 20, 0
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        calm, started = new_study(Path(scratch, "calm")), time.perf_counter()
        assert start(calm).wait() == 0
        seconds, expected = time.perf_counter() - started, outcome(calm)
        # One moment from each equal stretch of the run, so that no stage is spared by chance.
        for number in random.Random(0).sample(range(kills), kills):
            moment = (number + random.Random(number).random()) / kills * seconds
            stage, faults = faults_after_kill(
                new_study(Path(scratch, str(number))), moment, expected
            )
            print(
                f"at {moment:.0f} of {seconds:.0f} s, in {stage}:",
                *faults or ["the same"],
                flush=True,
            )
            failures += bool(faults)
    print(f"{kills - failures} of {kills} ended as the undisturbed study did.")
    sys.exit(failures > 0)
