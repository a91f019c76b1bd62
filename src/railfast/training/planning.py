"""How many runs can share this machine, and how long they will take."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import psutil

from railfast.hardware import gpu_names, pick_device
from railfast.models.catalogue import FAMILIES
from railfast.parallel import core_count
from railfast.training.loop import load_batches, start_trainer
from railfast.training.runs import Run

PROCESS_BYTES = 10**9
BYTES_PER_BATCH_PIXEL = 1500  # activations of the largest variant in float32, with room to spare
WARM_UP_STEPS, TIMED_STEPS = 1, 3
TIMED_CPU_PIXELS = 2 * 640 * 640
VALIDATION_COST = 0.5  # of a training photo


def _memory(run: Run) -> float:
    family = FAMILIES[run.variant.base]
    pixels = run.recipe.batch * (family.fixed_size or run.recipe.size) ** 2
    return family.memory * (PROCESS_BYTES + BYTES_PER_BATCH_PIXEL * pixels)


def share_cores(
    runs: Sequence[Run], threads: int | None = None, per_gpu: int = 1
) -> tuple[int, int]:
    """Runs at a time, and threads for each. One thread per run wastes the least of a CPU."""
    if pick_device().type != "cpu":
        workers = min(len(runs), per_gpu * len(gpu_names()) or 1)
        return workers, threads or max(1, core_count() // workers)
    fitting = int(psutil.virtual_memory().available / max(map(_memory, runs)))
    workers = max(1, min(len(runs), core_count() // (threads or 1), fitting))
    return workers, threads or core_count() // workers


def estimate_seconds(run: Run, cache: Path) -> float:
    """From a few real steps. A CPU's time grows with the batch, so there a small one is timed."""
    recipe = run.recipe
    batch = recipe.batch
    if pick_device().type == "cpu":
        batch = max(2, min(batch, TIMED_CPU_PIXELS // recipe.size**2))
    steps = WARM_UP_STEPS + TIMED_STEPS
    timed = replace(run, recipe=recipe.changed(batch=batch, epochs=steps))
    trainer, batches, _ = start_trainer(timed, cache)
    loader, seconds = load_batches(batches, 0, trainer.device), []
    for step in range(steps):
        started = time.perf_counter()
        float(sum(trainer.step(step, next(loader)).values()))  # waits for the device
        seconds.append(time.perf_counter() - started)
    photos = run.data.training_photos + VALIDATION_COST * len(run.data.val.photos)
    return median(seconds[WARM_UP_STEPS:]) / batch * photos * recipe.epochs


def size_notes(runs: Sequence[Run]) -> set[str]:
    return {
        f"{run.model} has a fixed input, and resizes to {fixed} px."
        for run in runs
        if (fixed := FAMILIES[run.variant.base].fixed_size)
    }


def in_words(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"
