"""How many runs can share this machine, and how long they will take."""

import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import psutil

from railfast.hardware import pick_device
from railfast.parallel import core_count
from railfast.recipe import Recipe
from railfast.training.loop import load_batches, start_trainer
from railfast.training.runs import Run

PROCESS_BYTES = 10**9
BYTES_PER_BATCH_PIXEL = 1500  # activations of the largest variant in float32, with room to spare
WARM_UP_STEPS, TIMED_STEPS = 1, 3
TIMED_CPU_PIXELS = 2 * 640 * 640
VALIDATION_COST = 0.5  # of a training photo


def share_cores(runs: int, recipe: Recipe) -> tuple[int, int]:
    """Runs at a time, and threads for each. One thread per run wastes the least of a CPU."""
    if pick_device().type != "cpu":
        return 1, core_count()
    memory = PROCESS_BYTES + BYTES_PER_BATCH_PIXEL * recipe.batch * recipe.size**2
    workers = max(1, min(runs, core_count(), psutil.virtual_memory().available // memory))
    return workers, core_count() // workers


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


def in_words(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"
