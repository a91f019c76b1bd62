"""Searches for each family's learning rate on its base model."""

from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from flows.common import planned_runs, worker_pool
from flows.console import say
from railfast import workspace
from railfast.config import load_params
from railfast.storage import write_record
from railfast.tracking.tracker import TUNING_EXPERIMENT, Tracker
from railfast.training import tuning
from railfast.training.planning import share_cores
from railfast.training.runs import Run


@task(cache_policy=NO_CACHE, task_run_name="tune {run.model}")
def search(run: Run, trials: int) -> dict[str, Any]:
    journal = workspace.state("optuna") / f"{run.model}.log"
    return tuning.tune(run, trials, journal, workspace.state("runs"), workspace.state("decoded"))


@flow
def tune() -> None:
    params = load_params()
    study, tuned = params.resolved, {}
    if study.trials:
        bases = params.bases
        runs = planned_runs(params, bases, seeds=1)
        epochs = tuning.trial_run(runs[0]).recipe.epochs
        say(f"Trying {study.trials} learning rates, {epochs} epochs each: {', '.join(bases)}.")
        with worker_pool(*share_cores(runs)) as pool:
            futures = [pool.submit(search, {"run": quote(r), "trials": study.trials}) for r in runs]
            tracker = Tracker(TUNING_EXPERIMENT)
            for base, future in zip(bases, futures, strict=True):
                tuned[base] = future.result()
                say(f"  {base}: {tuned[base]['learning_rate']:.4f}")
                for number, trial in enumerate(tuned[base]["trials"]):
                    folder = workspace.state("runs") / trial.pop("folder", "diverged")
                    if folder.exists():
                        tracker.record_training(folder, params.study, f"{base}-trial{number}")
    else:
        say("No search: the recipe's learning rate is used.")
    write_record(workspace.TUNED, tuned, indent=1)
