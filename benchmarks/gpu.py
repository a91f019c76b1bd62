"""Training on a GPU: a plain loop against railfast's. It needs no DVC, Prefect or MLflow.

    python benchmarks/gpu.py DATA [MODEL ...] [--size 640] [--optimizer muon]

The plain loop is the same model, loss, optimiser and loader, in float32 and PyTorch's default
memory layout, with every kernel launched from Python and the loss read after each step.
Trainings per hour are of the first model, on small runs with validation after each epoch.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from railfast.data.augmenting.loading import DecodedPhotos
from railfast.data.ingest.reading import read_dataset
from railfast.hardware import describe_hardware, pick_device, prepare_process
from railfast.models.catalogue import SCRATCH
from railfast.models.detector import Targets, as_input
from railfast.parallel import core_count
from railfast.recipe import Recipe
from railfast.training.loop import load_batches, start_trainer, validate
from railfast.training.optimizers import build_optimizers
from railfast.training.runs import Run, TrainingData
from railfast.training.trainer import MAX_GRADIENT_NORM, Trainer

WARM_UP_STEPS, TIMED_STEPS = 20, 60
SMALL = Recipe(size=192, epochs=15)
SHARING = (("plain", 1), ("railfast", 1), ("railfast", 2), ("railfast", 4))  # runs at a time

Step = Callable[[int, list[Tensor]], object]


def plain(trainer: Trainer) -> Step:
    model, device = trainer.model.to(memory_format=torch.contiguous_format), trainer.device
    optimizers = build_optimizers(model, trainer.recipe, torch.float32)

    def step(_: int, batch: list[Tensor]) -> float:
        targets = Targets(*(tensor.to(device) for tensor in batch[1:]))
        loss = sum(model.losses(as_input(batch[0], device).contiguous(), targets).values())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    return step


def without_graphs(trainer: Trainer) -> Step:
    trainer.replay = False
    return trainer.step


LOOPS: dict[str, Callable[[Trainer], Step]] = {
    "plain": plain,
    "without graphs": without_graphs,
    "railfast": lambda trainer: trainer.step,
    "the loader alone": lambda _: lambda *_: None,
}


def steps_per_second(step: Step, loader: Iterator[list[Tensor]]) -> float:
    for number in range(WARM_UP_STEPS + TIMED_STEPS):
        if number == WARM_UP_STEPS:
            torch.cuda.synchronize()
            started = time.perf_counter()
        step(number, next(loader))
    torch.cuda.synchronize()
    return TIMED_STEPS / (time.perf_counter() - started)


def whole_training(label: str, run: Run, cache: Path, seed: int) -> None:
    trainer, batches, _ = start_trainer(replace(run, seed=seed), cache)
    step, photos = LOOPS[label](trainer), DecodedPhotos(run.data.val, run.recipe.size, cache)
    for number, batch in enumerate(load_batches(batches, 0, trainer.device)):
        step(number, batch)
        if (number + 1) % batches.steps_per_epoch == 0:
            validate(trainer.average, photos)


def trainings_per_hour(label: str, workers: int, run: Run, cache: Path) -> float:
    """Once each worker has started, as it does only once in a study."""
    threads, brief = core_count() // workers, replace(run, recipe=run.recipe.changed(epochs=1))
    with ProcessPoolExecutor(workers, get_context("spawn"), prepare_process, (threads,)) as pool:
        list(pool.map(partial(whole_training, label, brief, cache), range(workers)))
        started = time.perf_counter()
        list(pool.map(partial(whole_training, label, run, cache), range(workers)))
        return 3600 * workers / (time.perf_counter() - started)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="*", default=["yolo11n"])
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--optimizer", default="muon")
    options = parser.parse_args()
    prepare_process()
    dataset, _ = read_dataset(options.data)
    recipe = Recipe().changed(size=options.size, optimizer=options.optimizer)
    print(f"Images a second at {recipe.size} px on {describe_hardware(pick_device())}:")
    with TemporaryDirectory() as cache:
        for name in options.models:
            run, rates = Run(name, 0, recipe, TrainingData((dataset,), dataset), {}, SCRATCH), {}
            for label, loop in LOOPS.items():
                trainer, batches, _ = start_trainer(run, Path(cache))
                loader = load_batches(batches, 0, trainer.device)
                rates[label] = recipe.batch * steps_per_second(loop(trainer), loader)
            figures = ", ".join(f"{label} {rate:.0f}" for label, rate in rates.items())
            print(f"{name}: {figures}; {rates['railfast'] / rates['plain']:.1f}×", flush=True)
        data = TrainingData((dataset,), dataset.with_photos(dataset.photos[::8]))
        small = Run(options.models[0], 0, SMALL, data, {}, SCRATCH)
        print(f"Trainings an hour, of {SMALL.epochs} epochs at {SMALL.size} px:")
        for label, workers in SHARING:
            rate = trainings_per_hour(label, workers, small, Path(cache))
            print(f"{label}, {workers} at a time: {rate:.0f}", flush=True)
