"""The one training loop."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import deepcopy
from multiprocessing import current_process, get_all_start_methods, set_forkserver_preload
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from torch import Tensor
from torch.utils.data import DataLoader

from railfast.data.annotations import dataset_record
from railfast.data.augmenting.loading import DecodedPhotos, TrainingBatches
from railfast.data.detections import Found
from railfast.data.splitting.folds import LEAKY
from railfast.errors import RailfastError
from railfast.evaluation.matching import Truth, match
from railfast.evaluation.metrics import Scores, mean_average_precision
from railfast.hardware import describe_hardware, pick_device, prepare_process
from railfast.inference.pytorch import predictor_of
from railfast.models.catalogue import SCRATCH
from railfast.models.detector import Detector
from railfast.models.registry import build_model
from railfast.models.starts import TIMM_PREFIX, start_from
from railfast.models.weights import (
    ModelDescription,
    read_tensors,
    save_weights,
    write_tensors,
)
from railfast.storage import read_record, write_record
from railfast.training.replay import can_replay
from railfast.training.runs import Run, is_finished
from railfast.training.trainer import Trainer, prefixed, under
from railfast.workspace import CHECKPOINT, PHOTOS, RECORD, WEIGHTS

MAX_LOADER_WORKERS = 8
CALIBRATION_PHOTOS = 300

History = list[dict[str, float]]


class Diverged(RailfastError):
    pass


def train(
    run: Run, folder: Path, cache: Path, on_epoch: Callable[[History], None] = lambda _: None
) -> dict[str, Any]:
    """Train, resume or skip the run in `folder`, and return its record.

    `cache` holds decoded photos. `on_epoch` gets the history so far, one row per epoch.
    """
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise RailfastError(f"Another process is training in {folder}. Wait for it.") from None
    with lock:
        if not is_finished(folder):
            _fit(run, folder, cache, on_epoch)
        (folder / CHECKPOINT).unlink(missing_ok=True)
    return _of_this_run(read_record(folder / RECORD), run, folder)


def _of_this_run(record: dict[str, Any], run: Run, folder: Path) -> dict[str, Any]:
    changed = [key for key, value in run.definition.items() if record[key] != value]
    if changed:
        raise RailfastError(
            f"{folder} holds a run with another {' and '.join(changed).replace('_', ' ')}. "
            "Choose a new folder, or delete that one to start afresh."
        )
    return record


def start_trainer(run: Run, cache: Path) -> tuple[Trainer, TrainingBatches, dict[str, list[str]]]:
    """The run before its first step, and which tensors its starting weights gave and lacked."""
    classes, tensors = run.data.val.classes, {}
    model = build_model(run.variant, len(classes), seed=run.seed)
    if run.start != SCRATCH:
        source = run.weights if isinstance(run.weights, Path) else None
        tensors = start_from(source, run.variant, model, classes)
    pretrained = {name for name in tensors.get("loaded", ()) if name.startswith(TIMM_PREFIX)}
    batches = TrainingBatches(run.data.train, run.recipe, run.seed, cache)
    replay = can_replay(run.variant)
    trainer = Trainer(model, run.recipe, len(batches), pick_device(), pretrained, replay)
    return trainer, batches, tensors


def _start_loader_worker(_: int) -> None:
    prepare_process(threads=1)


def load_batches(
    batches: TrainingBatches, first: int, device: torch.device
) -> Iterator[list[Tensor]]:
    # On a CPU the model's threads already take every core.
    alone = device.type == "cpu" or current_process().daemon  # a daemon may have no children
    workers = 0 if alone else min(torch.get_num_threads() - 1, MAX_LOADER_WORKERS)
    set_forkserver_preload([__name__])  # or each worker would import torch, one after another
    loader: DataLoader[Any] = DataLoader(
        batches,  # type: ignore[arg-type]
        batch_size=None,
        sampler=range(first, len(batches)),
        num_workers=workers,
        worker_init_fn=_start_loader_worker,
        # The platform's own way, which a study's worker would otherwise replace with spawning.
        multiprocessing_context=get_all_start_methods()[0] if workers else None,
        pin_memory=device.type == "cuda",
    )
    return iter(loader)


def validate(model: Detector, photos: DecodedPhotos) -> Scores:
    dataset = photos.dataset
    found = predictor_of(model, dataset.classes, photos.size).detect(photos.resized())
    return mean_average_precision(match(Truth.of(dataset), Found.of(found)))


def _best_epoch(history: History) -> dict[str, float]:
    return max(history, key=lambda row: (row["val_map50_95"], row["epoch"]))


def _train_epoch(
    trainer: Trainer, steps: range, loader: Iterator[list[Tensor]]
) -> dict[str, float]:
    totals: dict[str, Any] = defaultdict(float)
    for step in steps:
        for name, loss in trainer.step(step, next(loader)).items():
            totals[f"loss_{name}"] += loss
    means = {name: float(total) / len(steps) for name, total in totals.items()}
    return {"loss": sum(means.values()), **means, "learning_rate": trainer.learning_rate(steps[-1])}


def _fit(run: Run, folder: Path, cache: Path, on_epoch: Callable[[History], None]) -> None:
    checkpoint = folder / CHECKPOINT
    trainer, batches, tensors = start_trainer(run, cache)
    validation = DecodedPhotos(run.data.val, run.recipe.size, cache)
    history: History = []
    best: dict[str, Tensor] = {}
    if checkpoint.exists():
        state, record = read_tensors(checkpoint)
        history, best = _of_this_run(record, run, folder)["history"], under("best", state)
        trainer.restore(state)
        on_epoch(history)

    per_epoch = batches.steps_per_epoch
    loader = load_batches(batches, len(history) * per_epoch, trainer.device)
    for epoch in range(len(history), run.recipe.epochs):
        started = time.perf_counter()
        torch.manual_seed(run.seed * run.recipe.epochs + epoch)  # dropout, the same on resuming
        row = _train_epoch(trainer, range(epoch * per_epoch, (epoch + 1) * per_epoch), loader)
        if not math.isfinite(row["loss"]):
            raise Diverged(
                f"{run.name} diverged: its loss in epoch {epoch + 1} is not finite. Lower the "
                f"learning rate. Any earlier epoch's checkpoint is kept in {folder}."
            )
        scores = validate(trainer.average, validation)
        row |= {"val_map50": scores.map50, "val_map50_95": scores.map50_95}
        history.append({"epoch": epoch + 1, **row, "seconds": time.perf_counter() - started})
        if _best_epoch(history) is history[-1]:
            best = deepcopy(trainer.average.state_dict())
        state = trainer.state() | prefixed("best", best)
        write_tensors(checkpoint, state, {**run.definition, "history": history})
        on_epoch(history)

    classes = run.data.val.classes
    save_weights(folder, best, ModelDescription(run.variant, classes, run.recipe.size))
    train_photos = run.data.train[0]
    some = train_photos.photos[:: 1 + len(train_photos.photos) // CALIBRATION_PHOTOS]
    parts = {"train": train_photos.with_photos(some), "val": run.data.val}
    write_record(folder / PHOTOS, {name: dataset_record(part) for name, part in parts.items()})
    summary = {
        "name": run.name,
        "fingerprint": run.fingerprint,
        "classes": classes,
        "tag": run.tag,
        "leaky": run.tag == LEAKY,
        "data_source": (run.data.source or run.data.val.root).as_posix(),
        "synthetic": run.data.val.synthetic,
        "hardware": describe_hardware(trainer.device),
        "precision": str(trainer.precision).removeprefix("torch."),
        "params": trainer.model.count_parameters(),
        "size_kb": round((folder / WEIGHTS).stat().st_size / 1024),
        "finished_at": time.time(),
        "best": _best_epoch(history),
        "history": history,
        "tensors": tensors,
    }
    write_record(folder / RECORD, run.definition | summary, indent=1)
