"""What the tune and train flows share."""

import multiprocessing
import os
import signal
import threading

from prefect.task_runners import ProcessPoolTaskRunner

from railfast import workspace
from railfast.config import Params
from railfast.data.annotations import load_dataset
from railfast.data.split_files import load_split
from railfast.hardware import prepare_process
from railfast.training.runs import Run, TrainingData


def planned_runs(params: Params, models: list[str], seeds: int) -> list[Run]:
    """Each model × seed, at the study's recipe before tuning."""
    dataset = load_dataset(workspace.INGESTED)
    split = load_split(workspace.SPLIT, dataset)
    train = (split.part(dataset, "train"), load_dataset(workspace.AUGMENTED))
    data = TrainingData(train, split.part(dataset, "val"))
    recipe = params.recipe(data.training_photos)
    return [
        Run(model, seed, recipe, data, params.declared, params.weights_for(model))
        for model in models
        for seed in range(seeds)
    ]


def _start_worker(threads: int) -> None:
    """A worker ends with its stage, or at Ctrl-C, instead of going on to its next run."""

    def end_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()
    prepare_process(threads)


def worker_pool(workers: int, threads: int) -> ProcessPoolTaskRunner:
    return ProcessPoolTaskRunner(workers, initializer=_start_worker, initargs=(threads,))
