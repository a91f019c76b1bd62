"""Searches for each family's recipe on its base model, or for each variant's own."""

from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from flows.support.console import say
from flows.support.plan import runs_to_tune
from flows.support.workers import Job, worker_pool
from railfast import workspace
from railfast.config import load_params
from railfast.recipe import SearchSpace
from railfast.storage import read_record, write_record
from railfast.training import tuning
from railfast.training.runs import Run


@task(cache_policy=NO_CACHE, task_run_name="tune {job.run.model}")
def search(job: Job, space: SearchSpace, trials: int) -> dict[str, Any]:
    with job.on_this_worker() as run:
        store, cache = workspace.state("optuna"), workspace.state("decoded")
        return tuning.tune(run, space, trials, store, cache)


@flow
def tune() -> None:
    params = load_params()
    study, planned = params.resolved, runs_to_tune(params)
    tuned = read_record(workspace.TUNED) if workspace.TUNED.exists() else {}

    def is_done(run: Run) -> bool:
        earlier = tuned.get(run.model, {"fingerprint": None, "trials": ()})
        same = earlier["fingerprint"] == tuning.fingerprint_of(run, study.space)
        return bool(same and len(earlier["trials"]) == study.trials)

    if runs := [run for run in planned if not is_done(run)]:
        epochs = tuning.trial_run(runs[0]).recipe.epochs
        names = ", ".join(run.model for run in runs)
        say(f"Tuning {names}: {study.trials} trials of {epochs} epochs.")
        with worker_pool(runs, params.compute) as (pool, _, jobs):
            shared = {"space": study.space, "trials": study.trials}
            futures = [pool.submit(search, {"job": jobs[run.name], **shared}) for run in runs]
            for run, future in zip(runs, futures, strict=True):
                tuned[run.model] = future.result()
                recipe = run.recipe.tuned(tuned[run.model]["best"])
                say(f"  {run.model}: {recipe.optimizer} at a rate of {recipe.learning_rate:.3g}")
    else:
        say("Already tuned." if planned else "No search: the recipe is used as it is.")
    write_record(workspace.TUNED, {run.model: tuned[run.model] for run in planned}, indent=1)
