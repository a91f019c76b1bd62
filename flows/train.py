"""Trains each run that is not trained yet, as many at a time as the hardware allows."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import wait

from flows.support.console import say
from flows.support.plan import runs_to_train
from flows.support.workers import Job, worker_pool
from railfast import workspace
from railfast.config import Params, load_params
from railfast.errors import RailfastError
from railfast.hardware import describe_hardware, pick_device
from railfast.storage import read_record, write_record
from railfast.training import loop
from railfast.training.planning import estimate_seconds, size_notes
from railfast.training.progress import StudyProgress, describe_epoch, note_progress
from railfast.training.runs import Run, copy_run, is_finished

POLL_SECONDS = 1


def _folder(run: Run) -> Path:
    return run.folder_in(workspace.state("runs"))


@task(cache_policy=NO_CACHE, task_run_name="time {job.run.model}")
def time_model(job: Job) -> float:
    with job.on_this_worker() as run:
        return estimate_seconds(run, workspace.state("decoded"))


@task(cache_policy=NO_CACHE, task_run_name="{job.run.name}")
def train_run(job: Job) -> None:
    def on_epoch(history: loop.History) -> None:
        note_progress(_folder(run), history)
        get_run_logger().info(describe_epoch(history, run.recipe.epochs))

    with job.on_this_worker() as run:
        loop.train(run, _folder(run), workspace.state("decoded"), on_epoch)


def _train_all(runs: Sequence[Run], params: Params) -> list[str]:
    """Returns a message for each failure. One does not stop the others."""
    from railfast.tracking.tracker import Tracker, surviving_outage  # which no worker needs

    failures = []

    @contextmanager
    def noting_failure(name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            kind = "" if isinstance(error, RailfastError) else f"{type(error).__name__}: "
            failures.append(f"{name}: {kind}{error}")
            say(f"  {name} failed.")

    with worker_pool(runs, params.compute) as (pool, workers, jobs):
        examples = {run.model: {"job": jobs[run.name]} for run in runs}
        timings, seconds = {m: pool.submit(time_model, job) for m, job in examples.items()}, {}
        for model, timing in timings.items():
            with noting_failure(model):
                seconds[model] = timing.result()
        # The longest go first, so that the workers end together.
        runs = sorted((r for r in runs if r.model in seconds), key=lambda r: -seconds[r.model])
        progress = StudyProgress(
            {_folder(r): (seconds[r.model], r.recipe.epochs) for r in runs}, workers
        )
        if runs:
            say(f"Estimated time: {progress.time_left()}, {workers} at a time.")

        waiting = {pool.submit(train_run, {"job": jobs[run.name]}): run for run in runs}
        while waiting:
            for future in wait(list(waiting), POLL_SECONDS).done:
                run = waiting.pop(future)
                with noting_failure(run.name):
                    future.result()
                    best = read_record(_folder(run) / workspace.RECORD)["best"]
                    say(f"  {run.name}: validation mAP50 {best['val_map50']:.1%}")
                    with surviving_outage(say):
                        Tracker().record_training(_folder(run), params.study)
            if waiting and (line := progress.line_if_due()):
                say(line)
    return failures


@flow
def train() -> None:
    params = load_params()
    runs = list(runs_to_train(params, read_record(workspace.TUNED)))
    for run in runs:  # as after `dvc pull`
        copy_run(run, workspace.RUNS / run.name, _folder(run))
    pending, recipe = [run for run in runs if not is_finished(_folder(run))], runs[0].recipe
    say(
        f"Study based on '{params.study}'{', on synthetic data' * runs[0].data.val.synthetic}: "
        f"{len(runs)} runs, {len(pending)} to train. {recipe.epochs} epochs at {recipe.size} px "
        f"on {params.compute.scheduler or describe_hardware(pick_device())}."
    )
    for note in size_notes(pending):
        say(note)
    if failures := pending and _train_all(pending, params):
        raise RailfastError("\n  ".join(["These runs failed; the others are kept:", *failures]))

    shutil.rmtree(workspace.RUNS, ignore_errors=True)
    for run in runs:
        copy_run(run, _folder(run), workspace.RUNS / run.name)
    write_record(workspace.RUN_ORDER, {"runs": [run.name for run in runs]})
