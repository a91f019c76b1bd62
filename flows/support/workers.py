"""Where tuning and training run: this machine's cores or GPUs, or a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from prefect.task_runners import ProcessPoolTaskRunner, TaskRunner

from railfast.config import ComputeSettings
from railfast.errors import RailfastError
from railfast.hardware import gpu_names, prepare_process
from railfast.startup import collect_garbage_seldom, compact_heap_in_new_processes
from railfast.storage import source_digest
from railfast.training.planning import share_cores
from railfast.training.runs import TRAINING_SOURCE, Run
from railfast.workspace import study_root

# PyTorch's random numbers belong to the process, so two runs must not share one.
_ONE_AT_A_TIME = threading.Lock()


class Job:
    """A run, and what a worker needs in order to treat it as the stage would.

    It is no dataclass or tuple, since Prefect and Dask take those apart in search of futures.
    """

    def __init__(self, run: Run, threads: int | None) -> None:
        self.run, self.threads = run, threads
        self.folder, self.root = Path.cwd(), study_root()
        self.source = source_digest("models", *TRAINING_SOURCE)

    @contextmanager
    def on_this_worker(self) -> Iterator[Run]:
        if not self.folder.is_dir():
            raise RailfastError(f"A worker cannot see {self.folder}. Share it at that path.")
        if source_digest("models", *TRAINING_SOURCE) != self.source:
            raise RailfastError("A worker has another version of railfast. Install this one there.")
        with _ONE_AT_A_TIME:
            os.chdir(self.folder)
            os.environ["DVC_ROOT"] = str(self.root)
            prepare_process(self.threads)
            yield self.run


def _start_worker(gpus: Any) -> None:
    """A worker ends with its stage, or at Ctrl-C, instead of going on to its next run."""

    def end_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    collect_garbage_seldom()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()
    if gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus.get()


def _local_runner(workers: int) -> TaskRunner[Any]:
    compact_heap_in_new_processes()
    gpus = multiprocessing.get_context("spawn").SimpleQueue() if gpu_names() else None
    for name in islice(cycle(gpu_names()), workers):
        gpus.put(name)  # type: ignore[union-attr]
    return ProcessPoolTaskRunner(workers, initializer=_start_worker, initargs=(gpus,))


def _cluster_runner(address: str) -> tuple[TaskRunner[Any], int]:
    from distributed import Client
    from prefect_dask import DaskTaskRunner

    try:
        with Client(address, timeout=20) as client:
            workers = len(client.nthreads())
    except (OSError, ValueError) as error:
        raise RailfastError(
            f"params.yaml: compute.scheduler: {error}. Start it, or remove the key."
        ) from None
    return DaskTaskRunner(address=address), max(1, workers)


@contextmanager
def worker_pool(
    runs: Sequence[Run], compute: ComputeSettings
) -> Iterator[tuple[Any, int, dict[str, Job]]]:
    """A task runner, how many tasks it runs at a time, and each run's job by its name."""
    threads = compute.threads
    if compute.scheduler:
        runner, workers = _cluster_runner(compute.scheduler)
    else:
        workers, threads = share_cores(runs, threads, compute.runs_per_gpu)
        runner = _local_runner(workers)
    with runner as pool:
        # A worker killed while logging keeps this queue locked, and exit would wait on it for ever.
        if logs := getattr(pool, "_subprocess_message_queue", None):
            logs.cancel_join_thread()
        yield pool, workers, {run.name: Job(run, threads) for run in runs}
