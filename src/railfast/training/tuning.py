"""An Optuna search for a family's learning rate, on short runs of its base model."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from railfast.training.loop import Diverged, train
from railfast.training.runs import Run

TRIAL_SHARE = 1 / 3  # of the study's epochs
RATE_RANGE = 2.0  # either side of the recipe's rate; short runs cannot judge more distant ones
DIVERGED = -1.0  # scores below any trial that finished


def trial_run(run: Run) -> Run:
    return replace(
        run, recipe=run.recipe.changed(epochs=math.ceil(run.recipe.epochs * TRIAL_SHARE))
    )


def tune(run: Run, trials: int, journal: Path, store: Path, cache: Path) -> dict[str, Any]:
    """The best rate on validation, and every trial's rate, score and folder in `store`."""
    short, rate = trial_run(run), run.recipe.learning_rate
    low, high = rate / RATE_RANGE, min(1.0, rate * RATE_RANGE)
    opening = [rate, low, high]  # then TPE chooses
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        storage=JournalStorage(JournalFileBackend(str(journal))),
        study_name=f"{run.model}-{short.fingerprint}",
        direction="maximize",
        load_if_exists=True,
    )
    for interrupted in study.get_trials(states=[TrialState.RUNNING]):
        study.tell(interrupted.number, state=TrialState.FAIL)

    while len(done := study.get_trials(states=[TrialState.COMPLETE])) < trials:
        # A trial depends only on the finished ones, so a restart repeats the interrupted one.
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=len(opening), seed=len(done))
        if len(done) < len(opening) and not study.get_trials(states=[TrialState.WAITING]):
            study.enqueue_trial({"learning_rate": opening[len(done)]})
        trial = study.ask()
        chosen = trial.suggest_float("learning_rate", low, high, log=True)
        candidate = replace(short, recipe=short.recipe.changed(learning_rate=chosen))
        try:
            record = train(candidate, candidate.folder_in(store), cache)
        except Diverged:
            study.tell(trial, DIVERGED)
        else:
            trial.set_user_attr("folder", candidate.folder_in(store).name)
            study.tell(trial, record["best"]["val_map50_95"])

    best = max(done[:trials], key=lambda trial: trial.value or 0.0)
    return {
        "learning_rate": best.params["learning_rate"],
        "trials": [
            {**trial.params, "val_map50_95": trial.value, **trial.user_attrs}
            for trial in done[:trials]
        ],
    }
