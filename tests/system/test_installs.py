import base64
import json
import os
import sys

import httpx
import pytest
from helpers import REPOSITORY, free_port, is_listening, railfast, wait_until
from studies import SMALL, edit, repro, results, run

from railfast import load

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(REPOSITORY, "uv", "build", "--wheel", "--out-dir", folder)
    return next(folder.glob("*.whl"))


def installed(folder, *requirements):
    """The PATH of a clean environment."""
    run(folder, "uv", "venv", "--no-project", "--python", sys.executable, "an environment")
    install = ("uv", "pip", "install", "--compile-bytecode", "--python", "an environment")
    run(folder, *install, *requirements)
    return os.pathsep.join([str(folder / "an environment/bin"), os.defpath])


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_railfast_runs_a_study(origin, wheel, yolo_folder, tmp_path):
    path = installed(tmp_path, wheel if origin == "wheel" else f"git+{REPOSITORY.as_uri()}")
    run(tmp_path, "railfast", "init", "my study", "--data", yolo_folder, PATH=path)
    study = tmp_path / "my study"
    settings = {"models": "[yolox-nano]", "seeds": 1, "size": 64, "epochs": 1, "trials": 0}
    for key, value in settings.items():
        edit(study / "params.yaml", f"  {key}: null", f"  {key}: {value}")
    assert "@champion" in repro(study, PATH=path)
    assert list(results(study).index) == ["yolox-nano"]


@pytest.mark.parametrize("kind", ["onnx", "openvino"])
def test_a_device_needs_only_the_exports_requirements(kind, finished, wheel, sample, tmp_path):
    railfast("export", finished / "data/runs/yolox-nano-seed0", "--format", kind, "--out=export")
    path = installed(tmp_path, "-r", "export/requirements.txt")
    run(tmp_path, "uv", "pip", "install", "--python", "an environment", "--no-deps", wheel)
    photo = sample.path(sample.photos[0])
    run(tmp_path, "railfast", "predict", "export", photo, "--conf=0", "--out=a.json", PATH=path)
    assert json.loads((tmp_path / "a.json").read_text()) == load("export").predict(photo, 0)


def test_mlflow_serves_the_champion(study, sample, background):
    (study / "params.yaml").write_text(SMALL.replace("format: none", "format: onnx"))
    repro(study)
    port, photo = free_port(), sample.path(sample.photos[0])
    command = f"mlflow models serve -m models:/railfast@champion --env-manager local -p {port}"
    background(study, *command.split(), MLFLOW_TRACKING_URI="sqlite:///mlflow.db")
    wait_until(lambda: is_listening(port), 120)
    records = [{"image": base64.b64encode(photo.read_bytes()).decode()}]
    request = {"dataframe_records": records, "params": {"conf": 0.0}}
    reply = httpx.post(f"http://127.0.0.1:{port}/invocations", json=request, timeout=60).json()
    expected = load(study / "release").predict(photo, 0)
    assert [row["score"] for row in reply["predictions"]] == [row["score"] for row in expected]
