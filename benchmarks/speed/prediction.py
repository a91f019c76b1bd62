"""From a folder of JPEGs to detections at 640 px, with the models that the training cases left."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.speed.bench import Bench, Row, times
from benchmarks.speed.photos import TWELVE_MEGAPIXELS, drawn_photos
from railfast.evaluation.speed import measure_speed
from railfast.hardware import prepare_process
from railfast.inference.pytorch import predictor_of
from railfast.models.registry import build_model
from railfast.models.weights import ModelDescription, read_tensors, save_weights

SIZE, CONFIDENCE = 640, 0.25
FORMATS = {"onnx": ("--format=onnx",), "int8": ("--format=openvino", "--int8")}


def shipped(bench: Bench, model: str, kind: str) -> Path:
    """The trained model as a `run` or in one of FORMATS, set to look at 640 px as the peer is."""
    run, export = bench.work / f"{model}-run", bench.work / f"{model}-{kind}"
    if not run.exists():
        shutil.copytree(bench.work / model, run)
        state, record = read_tensors(run / "model.safetensors")
        save_weights(run, state, ModelDescription.from_record(record)._replace(size=SIZE))
    if not export.exists():
        bench.railfast("export", run, *FORMATS[kind], "--out", export)
    return export


def peer_int8(bench: Bench, batch: int) -> Path:
    """With batches, it takes photos of any shape and runs them side by side."""
    folder = bench.work / f"peer-batch{batch}_openvino_model"
    if not folder.exists():
        model = bench.work / "peer-yolo11n/weights/best.pt"
        data = bench.work / f"peer-{bench.data.name}/data.yaml"
        settings = {"imgsz": SIZE, "batch": batch, "dynamic": batch > 1}
        shutil.move(bench.peer("export", model=model, data=data, **settings)[1], folder)
    return folder


def linked(bench: Bench, source: Path, count: int) -> Path:
    """A folder of `count` photos and nothing else, going round those of `source`."""
    folder, photos = bench.fresh(f"{count}-of-{source.name}"), sorted(source.rglob("*.jpg"))
    folder.mkdir()
    for index in range(count):
        (folder / f"{index}.jpg").symlink_to(photos[index % len(photos)])
    return folder


def _rates(bench: Bench, source: Path, count: int) -> tuple[dict[str, float], dict[str, float]]:
    """Photos a second, from the whole command's time less that on eight photos."""
    few, many = linked(bench, source, 8), linked(bench, source, 8 + count)

    def theirs(model: Path, batch: int, photos: Path) -> float:
        settings = {"source": photos, "imgsz": SIZE, "conf": CONFIDENCE, "batch": batch}
        return bench.peer("predict", model=model, **settings)[0].seconds

    def ours(model: Path, photos: Path) -> float:
        words = "predict", model, photos, "--conf", CONFIDENCE, "--out=found.json"
        return bench.railfast(*words).seconds

    peers = {
        "PyTorch": partial(theirs, bench.work / "peer-yolo11n/weights/best.pt", 1),
        "INT8": partial(theirs, peer_int8(bench, 1), 1),
        "INT8 in batches": partial(theirs, peer_int8(bench, 8), 8),
    }
    own = {
        "PyTorch": partial(ours, shipped(bench, "yolo11n", "run")),
        "ONNX": partial(ours, shipped(bench, "yolo11n", "onnx")),
        "INT8": partial(ours, shipped(bench, "yolo11n", "int8")),
        "railfast-n": partial(ours, shipped(bench, "railfast-n", "int8")),
    }
    return tuple({k: count / (run(many) - run(few)) for k, run in s.items()} for s in (peers, own))


def folders(bench: Bench) -> Iterator[Row]:
    large = drawn_photos(bench.work, 100, TWELVE_MEGAPIXELS)
    for label, source, count in (("640 px", bench.data, 400), ("12 MP", large, 200)):
        theirs, ours = _rates(bench, source, count)
        best, recommended = max(theirs.values()), ours.pop("railfast-n")
        cells = (", ".join(f"{k} {x:.1f}" for k, x in side.items()) for side in (theirs, ours))
        yield Row(f"{label} JPEGs a second, YOLO11n", *cells, times(max(ours.values()) / best))
        yield Row("The same, railfast-n", "", f"INT8 {recommended:.1f}", times(recommended / best))


def cost_of_modules(_: Bench) -> Iterator[Row]:
    """The peer here is our own yolo11n. The weights are random."""
    prepare_process()
    names, detectors = ("yolo11n", "yolo11n-dhsa", "yolo11n-bra", "yolo11n-ppa", "yolo11n-drpa"), {}
    for name in names:
        model = build_model(name, 2)
        for norm in (m for m in model.modules() if isinstance(m, torch.nn.BatchNorm2d)):
            norm.momentum = 1.0  # or the photo would fade to a constant, which sorts quickly
        model.train().predict(torch.rand(2, 3, SIZE, SIZE))
        model.fuse()
        predictor = predictor_of(model, ("a", "b"), SIZE)
        detectors[name] = partial(predictor.detect_frame, confidence=CONFIDENCE)
    frames = list(np.random.default_rng(0).integers(0, 256, (8, SIZE, SIZE, 3), np.uint8))
    base, *others = (speed["fps"] for speed in measure_speed(detectors, frames).values())
    for name, fps in zip(names[1:], others, strict=True):
        yield Row(f"{name} against yolo11n, FPS", f"{base:.1f}", f"{fps:.1f}", f"{fps / base:.0%}")
