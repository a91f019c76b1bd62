"""An Optuna search for a model's recipe, on short runs scored on validation."""

import math
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, TrialState

from railfast.recipe import Recipe, SearchSpace
from railfast.storage import digest
from railfast.training.loop import Diverged, History, train
from railfast.training.runs import Run

TRIAL_SHARE = 1 / 3  # of the study's epochs
OPENING_TRIALS = 3  # before TPE and pruning begin
DIVERGED = -1.0  # scores below any trial that finished
ENDED = (TrialState.COMPLETE, TrialState.PRUNED)


class _UnlockedFile:
    """Optuna's lock file would outlive a killed process, and a search has only one writer."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def trial_run(run: Run) -> Run:
    return replace(
        run, recipe=run.recipe.changed(epochs=math.ceil(run.recipe.epochs * TRIAL_SHARE))
    )


def fingerprint_of(run: Run, space: SearchSpace) -> str:
    return digest([trial_run(run).fingerprint, space.varied()])[:12]


def _distributions(space: SearchSpace) -> dict[str, BaseDistribution]:
    return {
        name: CategoricalDistribution(choices)
        if name == "optimizer"
        else FloatDistribution(choices[0], choices[1], log=True)
        for name, choices in space.varied().items()
    }


def _opening(space: SearchSpace, recipe: Recipe) -> list[dict[str, Any]]:
    """The recipe itself, so that tuning cannot lose to it, then the ends of the rate's range."""
    ranges = space.varied()
    optimizers = ranges.pop("optimizer", ())
    usual: dict[str, Any] = {name: min(max(1.0, low), high) for name, (low, high) in ranges.items()}
    if optimizers:
        usual["optimizer"] = recipe.optimizer if recipe.optimizer in optimizers else optimizers[0]
    ends = [rate for rate in ranges.get("learning_rate", ()) if rate != usual["learning_rate"]]
    return [usual, *(usual | {"learning_rate": rate} for rate in ends)]


def _attempt(study: optuna.Study, trial: optuna.Trial, run: Run, store: Path, cache: Path) -> None:
    def report(history: History) -> None:
        # A resumed run brings epochs that this trial has not seen.
        for row in history[len(trial.user_attrs.get("curve", [])) :]:
            trial.report(row["val_map50_95"], int(row["epoch"]))
        trial.set_user_attr("curve", [row["val_map50_95"] for row in history])
        if len(history) < run.recipe.epochs and trial.should_prune():
            raise optuna.TrialPruned

    try:
        record = train(run, run.folder_in(store), cache, report)
        report(record["history"])
    except Diverged:
        study.tell(trial, DIVERGED)
    except optuna.TrialPruned:
        study.tell(trial, state=TrialState.PRUNED)
    else:
        study.tell(trial, record["best"]["val_map50_95"])
    shutil.rmtree(run.folder_in(store), ignore_errors=True)


def _importance(trials: list[FrozenTrial]) -> Mapping[str, float]:
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    if len(complete[0].params) < 2 or len({trial.value for trial in complete}) < 2:
        return {}
    study = optuna.create_study(direction="maximize")
    study.add_trials(complete)
    evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)
    shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {name: float(shares[name]) for name in complete[0].params}


def _open_journal(journal: Path) -> JournalStorage:
    if journal.exists():  # a crash or a full disk can leave half a line
        with journal.open("r+b") as file:
            file.truncate(file.read().rfind(b"\n") + 1)
    return JournalStorage(JournalFileBackend(str(journal), _UnlockedFile()))  # type: ignore[arg-type]


def tune(run: Run, space: SearchSpace, trials: int, store: Path, cache: Path) -> dict[str, Any]:
    """The `best` choices, and every trial. `store` holds the journal and the trial in progress."""
    short, opening = trial_run(run), _opening(space, run.recipe)
    fingerprint = fingerprint_of(run, space)
    store = store / f"{run.model}-{fingerprint}"
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with FileLock(store / ".lock"):
        study = optuna.create_study(
            storage=_open_journal(store / "journal.log"),
            study_name=run.model,
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(OPENING_TRIALS, 1 + short.recipe.epochs // 3),
            load_if_exists=True,
        )
        for interrupted in study.get_trials(states=[TrialState.RUNNING]):
            study.tell(interrupted.number, state=TrialState.FAIL)
        while len(done := study.get_trials(states=ENDED)) < trials:
            # A trial depends only on the finished ones, so a restart repeats the interrupted one.
            study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=OPENING_TRIALS, seed=len(done)
            )
            if len(done) < len(opening) and not study.get_trials(states=[TrialState.WAITING]):
                study.enqueue_trial(opening[len(done)])
            trial = study.ask(_distributions(space))
            _attempt(
                study, trial, replace(short, recipe=short.recipe.tuned(trial.params)), store, cache
            )

    done = done[:trials]
    best = max((t for t in done if t.state == TrialState.COMPLETE), key=lambda t: t.value or 0.0)
    return {
        "fingerprint": fingerprint,
        "data": "synthetic" if run.data.val.synthetic else "user",
        "best": best.params,
        "importance": _importance(done),
        "trials": [
            {
                "settings": run.recipe.tuned(t.params).model_dump(include=set(t.params))
                | {key: value for key, value in t.params.items() if key == "augment_strength"},
                "value": t.value,
                "pruned": t.state == TrialState.PRUNED,
                "curve": t.user_attrs.get("curve", []),
            }
            for t in done
        ],
    }
