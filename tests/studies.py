"""Driving whole studies as a user would: through `dvc` and the other real commands."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
from helpers import railfast
from mlflow import MlflowClient

STAGES = ["ingest", "split", "augment", "tune", "train", "detect", "evaluate", "report", "release"]
SMALL = """
data: {sample_photos: 30}
tune: {trials: 0}
train: {models: [yolox-nano], seeds: 2, size: 64, epochs: 4, batch: 4}
evaluate: {conditions: false}
release: {format: none}
compute: {threads: 1}
"""
OUTSIDE = ("DVC_ROOT", "MLFLOW_TRACKING_URI", "PREFECT_API_URL", "PREFECT_HOME")
AUTHOR = {
    f"GIT_{who}_{key}": "test" for who in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")
}


def new_study(folder, params):
    railfast("init", folder)
    (folder / "params.yaml").write_text(params)
    return folder


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def start(folder, *command, **settings):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    inherited = {key: value for key, value in os.environ.items() if key not in OUTSIDE}
    return subprocess.Popen(
        list(map(str, command)),
        cwd=folder,
        env={**inherited, **AUTHOR, "PATH": path, **settings},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        # A shell starts background jobs with Ctrl-C ignored.
        preexec_fn=lambda: (os.setpgrp(), signal.signal(signal.SIGINT, signal.SIG_DFL)),
    )


def output_of(process, *, succeeds=True):
    output, _ = process.communicate(timeout=1500)
    assert (process.returncode == 0) == succeeds, output
    assert "Traceback" not in output, output
    return output


def run(folder, *command, succeeds=True, **settings):
    return output_of(start(folder, *command, **settings), succeeds=succeeds)


def repro(study, *targets, **options):
    return run(study, "dvc", "repro", *targets, **options)


def commit(study):
    run(study, "git", "add", "--all")
    run(study, "git", "commit", "--quiet", "--message=results")


def stages_run(output):
    return [stage for stage in STAGES if f"Running stage '{stage}'" in output]


def results(study):
    return pd.read_csv(study / "reports/results.csv", index_col="model")


def weights(study):
    files = sorted(study.glob("data/runs/*/model.safetensors"))
    assert files
    return {file.parent.name: hash(file.read_bytes()) for file in files}


def mlflow_client(study):
    return MlflowClient(f"sqlite:///{study / 'mlflow.db'}")


def mlflow_runs(study, experiment="railfast"):
    client = mlflow_client(study)
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
