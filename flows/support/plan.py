"""The runs that a study is made of."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from flows.support.inputs import load_arrangements, load_leaky_arrangement
from railfast.config import Params
from railfast.data.splitting.folds import Arrangement
from railfast.training.runs import Run, TrainingData


def _run(params: Params, model: str, seed: int, fold: Arrangement, first: Arrangement) -> Run:
    recipe = params.recipe(TrainingData(first.train, first.val).training_photos)
    data = TrainingData(fold.train, fold.val)
    return Run(model, seed, recipe, data, params.declared, params.weights_for(model), fold.tag)


def runs_to_tune(params: Params) -> list[Run]:
    first = load_arrangements()[0]
    return [_run(params, model, 0, first, first) for model in params.tuned_models]


def runs_to_train(params: Params, tuned: Mapping[str, Any]) -> Iterator[Run]:
    study, folds = params.resolved, load_arrangements()
    leaky = load_leaky_arrangement() if params.evaluate.leakage else None
    for model in study.models:
        for seed in range(study.seeds):
            for fold in folds:
                run = _run(params, model, seed, fold, folds[0])
                if search := tuned.get(model, tuned.get(run.variant.base)):
                    run = replace(run, recipe=run.recipe.tuned(search["best"]))
                yield run
            if leaky and model in params.evaluate.leakage:
                # As many steps as ours, so that only the split differs.
                data = TrainingData(leaky.train, leaky.val)
                epochs = round(run.recipe.epochs * run.data.training_photos / data.training_photos)
                yield replace(
                    run, data=data, recipe=run.recipe.changed(epochs=max(1, epochs)), tag=leaky.tag
                )
