"""A tiny study through the real DVC, Prefect, Optuna and MLflow."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from helpers import REPOSITORY
from mlflow import MlflowClient

from railfast.data.convert import convert
from railfast.storage import read_record

PARAMS = """
data: {sample_photos: 30}
tune: {trials: 2}
train: {models: [yolox-nano, yolox-nano-ca], seeds: 2, size: 64, epochs: 2, batch: 8}
"""
STAGES = ["ingest", "split", "augment", "tune", "train", "evaluate", "report"]


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "my study"
    (folder / ".dvc").mkdir(parents=True)
    for name in ("dvc.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"):
        shutil.copy(REPOSITORY / name, folder / name)
    shutil.copytree(REPOSITORY / "flows", folder / "flows")
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    return folder


def start_repro(study, params):
    (study / "params.yaml").write_text(params)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.Popen(
        ["dvc", "repro"],
        cwd=study,
        env={**os.environ, "PATH": path},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        # A shell starts background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def output_of(process, *, succeeds):
    output, _ = process.communicate(timeout=600)
    assert (process.returncode == 0) == succeeds, output
    assert "Traceback" not in output
    return output


def repro(study, params, *, succeeds=True):
    return output_of(start_repro(study, params), succeeds=succeeds)


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def stages_run(output):
    return [stage for stage in STAGES if f"Running stage '{stage}'" in output]


def mlflow_runs(study):
    client = MlflowClient(f"sqlite:///{study / 'mlflow.db'}")
    return client, client.search_runs([client.get_experiment_by_name("railfast").experiment_id])


def test_the_sample_goes_from_drawing_to_report_and_only_changes_rerun(study):
    output = repro(study, PARAMS)
    assert stages_run(output) == STAGES
    assert "4 runs, 4 to train" in output
    assert "Estimated time" in output

    results = pd.read_csv(study / "reports/results.csv")
    assert list(results.model) == ["yolox-nano", "yolox-nano-ca"]
    assert results[["map50", "map50_95", "map50_95_sd"]].stack().between(0, 1).all()
    assert (results[["params", "size_kb", "fps"]] > 0).all(axis=None)
    assert json.loads((study / "reports/metrics.json").read_text())["data"] == "synthetic"
    assert "Synthetic data" in (study / "reports/report.html").read_text()

    client, runs = mlflow_runs(study)
    tuned = read_record(study / "data/tuned.json")["yolox-nano"]["learning_rate"]
    assert len({run.info.run_name for run in runs}) == len(runs) == 4
    for run in runs:
        assert {"test_map50_95", "params", "size_kb", "fps"} <= run.data.metrics.keys()
        assert float(run.data.params["learning_rate"]) == tuned
        assert run.data.params["data_hash"] == run.inputs.dataset_inputs[0].dataset.digest
        assert len(client.get_metric_history(run.info.run_id, "loss")) == 2
        assert "model.safetensors" in [a.path for a in client.list_artifacts(run.info.run_id)]
    with closing(sqlite3.connect(study / ".railfast/prefect/prefect.db")) as prefect:
        query = "select flow.name, state_name from flow_run join flow on flow.id = flow_id"
        assert sorted(prefect.execute(query)) == [(stage, "Completed") for stage in sorted(STAGES)]

    assert stages_run(repro(study, PARAMS)) == []

    output = repro(study, PARAMS.replace("seeds: 2", "seeds: 3"))
    assert stages_run(output) == ["train", "evaluate", "report"]
    assert "6 runs, 2 to train" in output
    assert len(mlflow_runs(study)[1]) == 6

    wait_until(lambda: not any(study.glob(".railfast/prefect/*.url")))  # the server has ended


def test_a_users_voc_folder_survives_ctrl_c_and_is_left_untouched(study, sample, tmp_path):
    markup = "<script>alert(1)</script>"
    convert(replace(sample, synthetic=False), "voc", tmp_path / "照片")
    before = {path: path.read_bytes() for path in (tmp_path / "照片").rglob("*.*")}
    params = f"""
data: {{source: ../照片, classes: {{rename: {{broken: "{markup}"}}, drop: [rotated]}}}}
augment: {{copies: 0}}
train: {{models: [yolo11n], seeds: 1, size: 64, epochs: 12, learning_rate: 0.01}}
"""
    process = start_repro(study, params)
    wait_until(lambda: any(study.glob(".railfast/runs/*/checkpoint.safetensors")))
    os.killpg(process.pid, signal.SIGINT)
    assert "Stopped." in output_of(process, succeeds=False)
    assert not any(study.glob(".railfast/runs/*/run.json"))

    output = repro(study, params)
    assert stages_run(output) == ["train", "evaluate", "report"]
    assert "synthetic" not in output
    page = (study / "reports/report.html").read_text()
    assert markup not in page
    assert "&lt;script&gt;" in page
    assert "rotated" not in page
    assert {path: path.read_bytes() for path in (tmp_path / "照片").rglob("*.*")} == before


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ("data: {sorce: photos}", "nearest valid key is 'data.source'"),
        ("data: {source: nowhere}", "data.source: nowhere does not exist"),
        ("data: {source: data/ingested}", "which the pipeline rewrites"),
    ],
)
def test_bad_params_stop_the_run_before_any_work(params, message, study):
    (study / "data/ingested").mkdir(parents=True)
    output = repro(study, params, succeeds=False)
    assert message in output
    assert stages_run(output) == []
