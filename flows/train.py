"""Trains each variant × seed that is not trained yet, as many at a time as the machine allows."""

import shutil
from dataclasses import replace
from pathlib import Path

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture, wait
from prefect.utilities.annotations import quote

from flows.common import planned_runs, worker_pool
from flows.console import say
from railfast import workspace
from railfast.config import Params, load_params
from railfast.errors import RailfastError
from railfast.hardware import describe_hardware, pick_device
from railfast.models.weights import WEIGHTS
from railfast.storage import read_record, write_record
from railfast.tracking.tracker import Tracker
from railfast.training import loop
from railfast.training.planning import estimate_seconds, share_cores, size_notes
from railfast.training.progress import StudyProgress, note_progress
from railfast.training.runs import RECORD, Run, is_finished

POLL_SECONDS = 2


def _folder(run: Run) -> Path:
    return run.folder_in(workspace.state("runs"))


@task(cache_policy=NO_CACHE, task_run_name="time {run.model}")
def time_model(run: Run) -> float:
    return estimate_seconds(run, workspace.state("decoded"))


@task(cache_policy=NO_CACHE, task_run_name="{run.name}")
def train_run(run: Run) -> None:
    folder = _folder(run)
    loop.train(run, folder, workspace.state("decoded"), lambda rows: note_progress(folder, rows))


def _tuned_runs(params: Params) -> list[Run]:
    study, tuned = params.resolved, read_record(workspace.TUNED)
    runs = planned_runs(params, list(study.models), study.seeds)
    return [
        replace(run, recipe=run.recipe.changed(learning_rate=search["learning_rate"]))
        if (search := tuned.get(run.variant.base))
        else run
        for run in runs
    ]


def _train_all(runs: list[Run], study: str) -> list[str]:
    """Returns a message for each run that failed. One failure does not stop the others."""
    workers, threads = share_cores(runs)
    failures = []
    with worker_pool(workers, threads) as pool:
        examples = {run.model: run for run in runs}
        timings = {m: pool.submit(time_model, {"run": quote(run)}) for m, run in examples.items()}
        tracker = Tracker()
        seconds = {model: timing.result() for model, timing in timings.items()}
        runs = sorted(runs, key=lambda run: -seconds[run.model])  # so that workers end together
        costs = {_folder(run): seconds[run.model] for run in runs}
        progress = StudyProgress(costs, runs[0].recipe.epochs, workers)
        say(f"Estimated time: {progress.time_left()}, {workers} at a time.")

        waiting: dict[PrefectFuture[None], Run] = {
            pool.submit(train_run, {"run": quote(run)}): run for run in runs
        }
        while waiting:
            for future in wait(list(waiting), POLL_SECONDS).done:
                run = waiting.pop(future)
                try:
                    future.result()
                except Exception as error:
                    failures.append(f"{run.name}: {type(error).__name__}: {error}")
                    say(f"  {run.name} failed.")
                    continue
                tracker.record_training(_folder(run), study)
                best = read_record(_folder(run) / RECORD)["best"]
                say(f"  {run.name}: validation mAP50 {best['val_map50']:.1%}")
            if waiting and (line := progress.line_if_due()):
                say(line)
    return failures


@flow
def train() -> None:
    params = load_params()
    runs = _tuned_runs(params)
    pending, recipe = [run for run in runs if not is_finished(_folder(run))], runs[0].recipe
    say(
        f"Study '{params.study}'{' on synthetic data' * runs[0].data.val.synthetic}: "
        f"{len(runs)} runs, {len(pending)} to train. {recipe.epochs} epochs at {recipe.size} px "
        f"on {describe_hardware(pick_device())}."
    )
    for note in size_notes(pending):
        say(note)
    if failures := pending and _train_all(pending, params.study):
        raise RailfastError("\n  ".join(["These runs failed; the others are kept:", *failures]))

    for run in runs:
        (workspace.RUNS / run.name).mkdir(parents=True, exist_ok=True)
        for file in (WEIGHTS, RECORD):
            shutil.copyfile(_folder(run) / file, workspace.RUNS / run.name / file)
    write_record(workspace.RUN_ORDER, {"runs": [run.name for run in runs]})
