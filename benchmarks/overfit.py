"""Whether each model can learn 16 real photos by heart, from scratch: mAP50 of 0.9 or more.

    uv run python benchmarks/overfit.py DATA [MODEL ...]

A model with a wrong assigner, loss or box decoding cannot. Training stops as soon as it is there.
The model is then exported, and each runtime's mAP50:95 on those photos set against PyTorch's.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from railfast.data.augmenting.loading import DecodedPhotos
from railfast.data.images import pad_to_square
from railfast.data.ingest.reading import read_dataset
from railfast.errors import RailfastError
from railfast.hardware import prepare_process
from railfast.inference.exported import FILES, networks_in
from railfast.inference.pytorch import predictor_of
from railfast.models.catalogue import SCRATCH, VARIANTS
from railfast.models.detector import Detector
from railfast.recipe import Augmentation, Recipe
from railfast.shipping import convert, export
from railfast.training.loop import start_trainer, validate
from railfast.training.runs import Run, TrainingData

PHOTOS, TARGET, CHECK_EVERY = 16, 0.9, 40
STILL = Augmentation(**dict.fromkeys(Augmentation.model_fields.keys() - {"min_visible"}, 0))
RECIPE = Recipe(size=96, batch=4, epochs=200, augment=STILL).changed(optimizer="adamw")
SLOWER = {"ssd300": 2e-4, "faster-rcnn": 3e-4, "rtdetr": 3e-4, "yolov3": 3e-4}  # learning rates
# In batches of four, YOLOX fits each batch's BatchNorm statistics and fails with their average.
WHOLE_BATCHES = RECIPE.changed(batch=PHOTOS, epochs=400)
PAIRS = RECIPE.changed(batch=2, epochs=150)  # SSD has no BatchNorm, and its 300 px cost the most


def overfit(run: Run, cache: Path) -> tuple[Detector, float, int]:
    """The model, its last mAP50, and the steps that it took."""
    torch.manual_seed(run.seed)
    trainer, batches, _ = start_trainer(run, cache)
    photos = DecodedPhotos(run.data.val, run.recipe.size, cache)
    for step in range(1, len(batches) + 1):
        trainer.step(step - 1, list(map(torch.from_numpy, batches[step - 1])))
        if step % CHECK_EVERY == 0:
            score = validate(trainer.average, photos).map50
            print(f"  step {step}: {score:.3f}", file=sys.stderr)
            if score >= TARGET:
                break
    return trainer.average, score, step


def export_gaps(model: Detector, run: Run, folder: Path) -> Iterator[str]:
    photos, size, onnx = run.data.val, run.recipe.size, folder / "model.onnx"
    model.cpu().fuse()
    pytorch = predictor_of(model, photos.classes, size)
    expected = export.validate(pytorch, photos, None)["map50_95"]
    example = pad_to_square(next(export.resized(photos, size)).pixels)[None]
    try:
        convert.to_onnx(model, run.variant, example, onnx)
        for kind in FILES:
            if kind == "openvino":
                convert.to_openvino(onnx, run.variant, folder)
            exported = replace(pytorch, network=networks_in(folder, kind)(1), batch=1)
            yield f"{kind} {export.validate(exported, photos, None)['map50_95'] - expected:+.5f}"
    except RailfastError as error:
        yield str(error)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="*", default=list(VARIANTS))
    options = parser.parse_args()
    prepare_process()
    dataset, _ = read_dataset(options.data)
    few = dataset.with_photos(dataset.photos[:: len(dataset.photos) // PHOTOS][:PHOTOS])
    scores = []
    with TemporaryDirectory() as cache:
        for name in options.models:
            recipe = WHOLE_BATCHES if name.startswith("yolox") else RECIPE
            recipe = PAIRS if name == "ssd300" else recipe
            recipe = recipe.changed(learning_rate=SLOWER.get(name, recipe.learning_rate))
            run = Run(name, 0, recipe, TrainingData((few,), few), weights=SCRATCH)
            started = time.perf_counter()
            model, score, steps = overfit(run, Path(cache))
            seconds = time.perf_counter() - started
            print(f"{name}: mAP50 {score:.3f} after {steps} steps, {seconds:.0f} s", flush=True)
            print("   ", *export_gaps(model, run, Path(cache)), flush=True)
            scores.append(score)
    sys.exit(min(scores) < TARGET)
