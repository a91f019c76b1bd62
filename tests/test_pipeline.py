"""A tiny study of a user's photos and module, through the real DVC, Prefect, Optuna and MLflow."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from helpers import documented, railfast, wait_until, write
from studies import (
    STAGES,
    commit,
    edit,
    mlflow_client,
    mlflow_runs,
    new_study,
    repro,
    results,
    run,
    stages_run,
)

from railfast import load
from railfast.data.ingest.convert import convert
from railfast.inference.server import create_app
from railfast.storage import read_record

CHAMPION = "models:/railfast@champion"
MARKUP = r"<script>alert(1)</script> 50%_{a}&$\input"
PARAMS = f"""
data:
  source: ../照片
  classes: {{rename: {{broken: '{MARKUP}'}}, drop: [rotated], defects: [missing, '{MARKUP}']}}
tune: {{trials: 2}}
train: {{models: [yolox-nano], seeds: 2, size: 64, epochs: 2, batch: 8}}
{documented("own-modules.md", "yaml").replace("se, neck_ca", "se")}
"""
# Every Python process of the study loads this, and notes where it connects to.
WATCHER = """
import os, sys
def note(event, arguments):
    address = {"socket.connect": arguments[-1:], "socket.getaddrinfo": [arguments]}.get(event)
    if address and isinstance(address[0], tuple):
        with open(os.path.join(os.path.dirname(__file__), "hosts"), "a") as file:
            print(address[0][0], file=file)
sys.addaudithook(note)
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*")}


@pytest.fixture(scope="module")
def study(sample, tmp_path_factory):
    root = write(tmp_path_factory.mktemp("pipeline"), {"watcher/sitecustomize.py": WATCHER})
    convert(replace(sample, synthetic=False), "voc", root / "照片")
    before, study = contents(root / "照片"), new_study(root / "my study", PARAMS)
    write(study, {"blocks.py": documented("own-modules.md", "python")})
    output = repro(study, PYTHONPATH=str(root / "watcher"))
    assert stages_run(output) == STAGES
    assert "4 runs, 4 to train" in output
    assert "Estimated time" in output
    assert contents(root / "照片") == before
    wait_until(lambda: not any(study.glob(".railfast/prefect/*.url")))  # the server has ended
    commit(study)
    return study


def test_nothing_is_sent_beyond_this_machine(study):
    hosts = set((study.parent / "watcher/hosts").read_text().split())
    assert "127.0.0.1" in hosts
    assert hosts <= {"127.0.0.1", "localhost", "::1"}


def test_every_stage_is_a_flow_and_every_training_a_task(study):
    with closing(sqlite3.connect(study / ".railfast/prefect/prefect.db")) as prefect:
        query = "select flow.name, state_name from flow_run join flow on flow.id = flow_id"
        assert sorted(prefect.execute(query)) == [(stage, "Completed") for stage in sorted(STAGES)]
        assert ("yolox-nano-se-seed1",) in list(prefect.execute("select name from task_run"))


def test_results_open_in_dvc(study):
    table = results(study)
    assert list(table.index) == ["yolox-nano", "yolox-nano-se"]
    assert table[["map50", "map50_95", "map50_95_sd"]].stack().between(0, 1).all()
    assert (table[["params", "size_kb", "fps"]] > 0).all(axis=None)
    assert "yolox-nano-se.map50_95" in run(study, "dvc", "metrics", "show")
    assert "yolox-nano-se.map50_95" in run(study, "dvc", "metrics", "diff", "--all")
    run(study, "dvc", "plots", "show")
    assert "yolox-nano-se" in (study / "dvc_plots/index.html").read_text()


def test_mlflow_has_a_parent_per_model_and_a_child_per_seed_and_trial(study):
    run(study, "railfast", "record")  # doing it again adds nothing
    client, runs = mlflow_client(study), mlflow_runs(study)
    names = {own.info.run_id: own.info.run_name for own in runs}
    assert len(set(names.values())) == len(runs) == 6
    search = read_record(study / "data/tuned.json")["yolox-nano"]
    for own in runs:
        assert own.info.status == "FINISHED"
        assert {"test_map50_95", "params", "size_kb", "fps"} <= own.data.metrics.keys()
        assert float(own.data.params["learning_rate"]) == 0.016 * search["best"]["learning_rate"]
        assert own.data.params["data_hash"] == own.inputs.dataset_inputs[0].dataset.digest
        files = [artifact.path for artifact in client.list_artifacts(own.info.run_id)]
        if parent := own.data.tags.get("mlflow.parentRunId"):
            assert names[parent] == own.data.tags["model"]
            assert len(client.get_metric_history(own.info.run_id, "loss")) == 2
            assert "model.safetensors" in files
        else:
            assert files == ["figures"]
    trials = mlflow_runs(study, "railfast tuning")
    assert sorted("mlflow.parentRunId" in own.data.tags for own in trials) == [False, True, True]


def test_the_report_stands_alone_and_fits_a_phone(study, page, tmp_path):
    page.set_viewport_size({"width": 375, "height": 700})
    page.on("dialog", lambda _: pytest.fail("a class name was run as a script"))
    page.goto(shutil.copy(study / "reports/report.html", tmp_path / "alone.html").as_uri())
    assert "scored highest on validation" in page.inner_text("#conclusion")
    assert page.locator("#results tbody tr").count() == 2
    assert "inconclusive" in page.inner_text("#verdicts")
    assert MARKUP in page.inner_text("body")
    assert "synthetic" not in page.inner_text("body")
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 12
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_every_table_compiles(study, tmp_path):
    tables = [file.read_text() for file in study.glob("reports/tables/*.tex")]
    assert any("alert(1)" in table for table in tables)
    opening = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    write(tmp_path, {"paper.tex": "\n".join([opening, *tables, r"\end{document}"])})
    assert "Overfull" not in run(tmp_path, "pdflatex", "-interaction=nonstopmode", "paper.tex")


def test_the_champion_finds_the_same_through_every_interface(study, sample, monkeypatch):
    monkeypatch.setenv("DVC_ROOT", str(study))
    photo = sample.path(sample.photos[0])
    railfast("predict", CHAMPION, photo, "--conf=0", "--out=found.json")
    expected = [
        [r["label"], r["score"], *r["box"]] for r in json.loads(Path("found.json").read_text())
    ]
    assert expected

    predictor = load(study / "release")
    reply = TestClient(create_app(predictor, 1)).post(
        "/predict?conf=0", files={"file": photo.read_bytes()}
    )
    for rows in (predictor.predict(photo, 0), reply.json()["detections"]):
        assert [[row["label"], row["score"], *row["box"]] for row in rows] == expected
    model = mlflow.pyfunc.load_model(CHAMPION)
    table = model.predict(pd.DataFrame({"image": [photo.read_bytes()]}), {"conf": 0.0})
    assert table.drop(columns="image").values.tolist() == expected

    version = mlflow_client(study).get_model_version_by_alias("railfast", "champion")
    assert read_record(study / "data/scores.json")["provenance"]["data_hash"] in version.description


def test_only_what_changed_is_done_again_even_after_a_move(study, tmp_path):
    assert stages_run(repro(study)) == []
    moved = study.rename(study.with_name("renamed"))
    try:
        photo = next((study.parent / "照片").rglob("*.jpg"))
        run(moved, "railfast", "predict", CHAMPION, photo, "--out", tmp_path / "found.csv")
        edit(moved / "blocks.py", "nn.ReLU()", "nn.SiLU()")
        output = repro(moved, "train")
        assert stages_run(output) == ["train"]
        assert "4 runs, 2 to train" in output
        assert "yolox-nano-se-seed0-" in run(moved, "railfast", "clean")
    finally:
        moved.rename(study)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ("data: {sorce: photos}", "nearest valid key is 'data.source'"),
        ("data: {source: nowhere}", "data.source: nowhere does not exist"),
        ("data: {source: data/ingested}", "which the pipeline rewrites"),
    ],
)
def test_bad_params_stop_the_run_before_any_work(params, message, tmp_path):
    study = new_study(tmp_path / "study", params)
    (study / "data/ingested").mkdir(parents=True)
    output = repro(study, succeeds=False)
    assert message in output
    assert stages_run(output) == []
