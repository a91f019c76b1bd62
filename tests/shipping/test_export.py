import json
import shutil
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import railfast

from railfast import load
from railfast.data.images import read_image
from railfast.errors import RailfastError
from railfast.inference.exported import networks_in
from railfast.inference.predictor import MANY_FRAMES
from railfast.inference.pytorch import predictor_of
from railfast.models.catalogue import VARIANTS, find_variant
from railfast.models.registry import build_model
from railfast.recipe import Augmentation, Recipe
from railfast.shipping import convert, export
from railfast.storage import read_record
from railfast.training.loop import train
from railfast.training.runs import Run, TrainingData

EVERY_BLOCK = ("yolox-nano-ca-asff", "yolo11n-drpa", "railfast-n")


@pytest.fixture(scope="module")
def run(sample, tmp_path_factory):
    """It knows four photos by heart, so a faulty export has something to lose."""
    folder, few = tmp_path_factory.mktemp("run"), sample.at(range(4))
    still = Augmentation(**dict.fromkeys(Augmentation.model_fields.keys() - {"min_visible"}, 0))
    recipe = Recipe(size=96, epochs=10, batch=4, learning_rate=0.01, augment=still)
    record = train(Run("yolo11n", 0, recipe, TrainingData((few,) * 16, few)), folder, folder)
    assert record["best"]["val_map50"] > 0.8
    return folder


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in EVERY_BLOCK else pytest.mark.slow) for n in VARIANTS]
)
def test_both_runtimes_score_a_new_photo_as_pytorch_does(name, sample, tmp_path):
    size = 96  # the deepest map is then 3 × 3, which no block's window or grid divides
    photos = np.stack([read_image(sample.path(photo), size)[0] for photo in sample.photos[:6]])
    model = build_model(name, 3).train()
    with torch.no_grad():  # or untrained BatchNorm would let the photo fade to nothing
        for weight in (p for p in model.parameters() if p.dim() == 4 and not p.any()):
            weight.normal_(0, 0.01)
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
            else:
                layer.training = False
        model.predict(torch.from_numpy(photos).permute(0, 3, 1, 2) / 255)
    model.eval().fuse()
    variant, onnx = find_variant(name, {}), tmp_path / "model.onnx"
    convert.to_onnx(model, variant, photos[:1], onnx)
    convert.to_openvino(onnx, variant, tmp_path)

    first, second = (predictor_of(model, (), size).network(photos[[i]])[1].max(1) for i in (0, 1))
    for kind in ("onnx", "openvino"):
        best = networks_in(tmp_path, kind)(1)(photos[[1]])[1].max(1)
        assert np.abs(best - second).max() < 0.2 * np.abs(first - second).max()


@pytest.mark.parametrize("kind", ["onnx", "openvino"])
def test_an_export_finds_what_its_run_does_without_the_heavy_libraries(kind, run, sample):
    railfast("export", run, "--format", kind, "--out=export")
    photo = read_image(sample.path(sample.photos[0]), None)[0]
    for pixels in (photo, photo[:288], np.hstack([photo] * 3)):
        ours, theirs = (load(model).predict(pixels, 0.05) for model in (run, "export"))
        assert [row["label"] for row in ours] == [row["label"] for row in theirs]
        assert np.allclose([r["box"] for r in ours], [r["box"] for r in theirs], atol=0.05)

    program = (
        "import sys; from railfast.cli.main import app; app(standalone_mode=False); "
        "assert not {'torch', 'prefect', 'mlflow', 'dvc'} & sys.modules.keys()"
    )
    arguments = ["predict", "export", sample.root, "--out=found.json"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    assert json.loads(Path("found.json").read_text()) == load("export").predict(sample.root)


@pytest.mark.parametrize("kind", ["onnx", "openvino"])
def test_a_long_folder_gives_what_each_photo_does_alone(kind, run, sample, tmp_path):
    railfast("export", run, "--format", kind, "--out=export")
    model = load("export")
    (folder := tmp_path / "day").mkdir()
    files = [folder / f"{number}.jpg" for number in range(MANY_FRAMES)]
    for file, photo in zip(files, cycle(sample.photos)):
        shutil.copy(sample.path(photo), file)
    files[7].write_text("no photo")
    alone = [row for file in files for row in model.predict(file, 0.05)]
    together = model.predict(folder, 0.05)
    assert [row["file"] for row in together] == [row["file"] for row in alone]
    for ours, theirs in zip(together, alone, strict=True):
        assert ours.get("box") == pytest.approx(theirs.get("box"), abs=0.01)


def test_int8_is_under_half_the_size(run, monkeypatch):
    monkeypatch.setitem(export.TOLERANCE, True, 0.1)  # on 16 boxes, 0.01 is less than one of them
    railfast("export", run, "--format=openvino", "--int8", "--out=int8")
    assert (
        read_record(Path("int8/railfast.json"))["size_kb"]
        < 0.45 * read_record(run / "run.json")["size_kb"]
    )


def test_an_export_that_scores_differently_leaves_nothing(run, monkeypatch, tmp_path):
    monkeypatch.setattr(convert, "as_input", lambda image, _: image.permute(0, 3, 2, 1) / 255)
    with pytest.raises(RailfastError, match="was not kept"):
        railfast("export", run, "--format=onnx", "--out=export")
    assert list(tmp_path.iterdir()) == []


def test_changed_photos_cannot_verify_an_export(run, sample, tmp_path):
    moved = shutil.copytree(sample.root, tmp_path / "moved")
    shutil.copy(moved / sample.photos[9].file, moved / sample.photos[0].file)
    with pytest.raises(RailfastError, match="has changed"):
        railfast("export", run, "--format=onnx", "--data", moved, "--out=export")
