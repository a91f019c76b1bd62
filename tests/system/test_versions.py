import json
from dataclasses import replace
from io import StringIO

import pandas as pd
import pytest
from distributed import Client
from helpers import railfast
from studies import SMALL, commit, edit, mlflow_runs, repro, results, run, stages_run, weights

from flows.support.inputs import load_arrangements
from railfast import load
from railfast.data.detections import Found, load_found
from railfast.data.ingest.convert import convert
from railfast.data.sample.scene import draw_sample
from railfast.errors import RailfastError
from railfast.shipping.export import resized

pytestmark = pytest.mark.slow


def test_a_clone_gets_results_photos_and_record_without_training(study, tmp_path):
    run(study, "dvc", "remote", "add", "--default", "store", tmp_path / "remote")
    commit(study)
    run(study, "dvc", "push")
    run(tmp_path, "git", "clone", study, clone := tmp_path / "clone")
    run(clone, "dvc", "pull")
    assert stages_run(repro(clone)) == []
    assert results(clone).equals(results(study))
    run(clone, "railfast", "record")
    assert len(mlflow_runs(clone)) == 3

    edit(clone / "params.yaml", "seeds: 2", "seeds: 3")
    assert "3 runs, 1 to train" in repro(clone, "train")

    edit(clone / "params.yaml", "sample_photos: 30", "sample_photos: 40")
    repro(clone, "ingest")
    commit(clone)
    run(clone, "git", "checkout", "HEAD~")
    run(clone, "dvc", "checkout")
    assert len([*clone.glob("data/ingested/images/*")]) == 30
    assert weights(clone) == weights(study)


def test_experiments_run_in_place_and_from_the_queue(study):
    output = run(study, "dvc", "exp", "run", "--name=metric", "-S", "+evaluate.metric=map50")
    assert stages_run(output) == ["evaluate", "report", "release"]
    run(study, "dvc", "exp", "run", "--name=three", "--queue", "-S", "train.seeds=3")
    assert "3 runs, 1 to train" in run(study, "dvc", "exp", "run", "--run-all")
    shown = pd.read_csv(StringIO(run(study, "dvc", "exp", "show", "--csv")), index_col=0)
    assert shown.loc[["metric", "three"], "train.seeds"].tolist() == [2, 3]
    assert len(mlflow_runs(study)) == 4


def test_folds_leakage_and_an_external_set_reach_the_report(study, sample, tmp_path):
    others = draw_sample(tmp_path / "drawn", 8, seed=1)
    convert(replace(others, synthetic=False), "coco", tmp_path / "outside")
    params = SMALL.replace("conditions: false", "external: ../outside, leakage: [yolox-nano]")
    params = params.replace("seeds: 2", "seeds: 6").replace("epochs: 4", "epochs: 1")
    (study / "params.yaml").write_text(params + "split: {folds: 2}")
    assert "on 1,000 resamples of 27 test photos" in repro(study)

    for table in ("leakage", "external", "conditions"):
        assert list(pd.read_csv(study / f"reports/tables/{table}.csv").model) == ["yolox-nano"]
    (row,) = pd.read_csv(study / "reports/tables/leakage.csv").itertuples()
    assert row.map50_inflation_low <= row.leaky_map50 - row.map50 <= row.map50_inflation_high
    leaky = [own.info.run_name for own in mlflow_runs(study) if "leaky" in own.data.tags]
    assert len(leaky) == 6 and all("leaky" in name for name in leaky)
    with pytest.raises(RailfastError, match="leakage experiment"):
        railfast("export", study / "data/runs/yolox-nano-seed0-leaky", "--format=onnx", "--out=x")


def test_a_cluster_shares_runs_out_and_finds_what_each_would_alone(study, cluster, monkeypatch):
    edit(study / "params.yaml", "seeds: 2", "seeds: 19")
    edit(study / "params.yaml", "threads: 1", f"threads: 1, scheduler: '{cluster[0]}'")
    repro(study, "detect")
    with Client(cluster[0]) as client:
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert min(done.values()) >= 5
    monkeypatch.chdir(study)
    (fold,) = load_arrangements()
    for seed in (2, 9, 18):
        name = f"yolox-nano-seed{seed}"
        alone = Found.of(load(f"data/runs/{name}").detect(resized(fold.test, 64)))
        stored = load_found(study / f"data/detections/{name}.safetensors", "test")
        assert len(stored.scores) and stored.scores == pytest.approx(alone.scores, abs=1e-5)


def test_a_champion_gives_way_only_to_a_better_model_within_the_limits(study):
    def released(epochs, limits="format: onnx", **options):
        params = SMALL.replace("seeds: 2", "seeds: 1").replace("format: none", limits)
        (study / "params.yaml").write_text(params.replace("epochs: 4", f"epochs: {epochs}"))
        return repro(study, **options)

    assert "version 1, which is models:/railfast@champion" in released(4)
    assert "version 2, which is models:/railfast@champion" in released(20)
    assert "Version 2 stays champion" in released(4, "format: openvino")
    assert "yolox-nano: it takes 3," in released(4, "max_size_kb: 100", succeeds=False)
    assert json.loads((study / "reports/metrics.json").read_text())["yolox-nano"]
