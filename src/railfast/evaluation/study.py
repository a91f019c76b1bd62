"""A whole study's scores and verdicts, from stored detections. No model is run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from railfast.data.augmenting.conditions import CONDITIONS, STRENGTHS, WORSENED
from railfast.data.detections import Found, load_found
from railfast.evaluation import contrasts, summary
from railfast.evaluation.alarms import summarise_alarms
from railfast.evaluation.matching import match
from railfast.evaluation.metrics import Scores, resampled_scores
from railfast.evaluation.mistakes import Mistakes, disagreements
from railfast.evaluation.resampling import ScoredSet
from railfast.evaluation.verdicts import interval_around, judge, unpaired_reach
from railfast.models.catalogue import Variant
from railfast.parallel import map_threads

# `val`, `test` and any further views, each with one set of photos per fold.
Views = Mapping[str, Sequence[ScoredSet]]


class SeedScores(NamedTuple):
    scores: dict[str, Any]
    resampled: dict[str, np.ndarray]  # by view, (2, 1 + resamples)
    thresholds: summary.Thresholds
    defects: np.ndarray | None
    mistakes: Mistakes


class StudyScorer:
    """`budget` is in false alarms per photo. Verdicts are on `metric`."""

    def __init__(self, views: Views, budget: float | None, metric: str = "map50_95") -> None:
        self.views, self.budget, self.metric = views, budget, Scores._fields.index(metric)
        self.pooled = {view: ScoredSet.joined(folds) for view, folds in views.items()}
        self.pooled |= dict.fromkeys(WORSENED.keys() & views.keys(), self.pooled["test"])
        self.test = self.pooled["test"]

    def score_seed(self, files: Sequence[Path]) -> SeedScores:
        """`files` holds each fold's detections, which are pooled."""

        def found_in(view: str) -> Found:
            counts = [len(fold.groups) for fold in self.views[view]]
            return Found.joined([load_found(file, view) for file in files], counts)

        found = found_in("test")
        thresholds = summary.choose_thresholds(self.pooled["val"], found_in("val"), self.budget)
        resampled = {
            view: resampled_scores(match(photos.truth, found_in(view)), photos.weights)
            for view, photos in self.pooled.items()
            if view != "val"
        }
        return SeedScores(
            summary.score_detections(self.test, found, thresholds),
            resampled,
            thresholds,
            summary.defect_counts(self.test, found, thresholds),
            Mistakes(self.test, found, thresholds.reporting),
        )

    def score_models(
        self, files: Mapping[str, Sequence[Sequence[Path]]]
    ) -> dict[str, list[SeedScores]]:
        """`files` is by model, then seed, then fold."""
        scored = map_threads(self.score_seed, (seed for seeds in files.values() for seed in seeds))
        return {model: [next(scored) for _ in seeds] for model, seeds in files.items()}

    def summarise(self, seeds: Sequence[SeedScores]) -> dict[str, Any]:
        """One model's scores."""
        views = {
            view: summary.summarise_resamples(np.array([seed.resampled[view] for seed in seeds]))
            for view in seeds[0].resampled
        }
        row = summary.mean_of([seed.scores for seed in seeds]) | views.pop("test")
        if counts := [seed.defects for seed in seeds if seed.defects is not None]:
            row["alarm_threshold"] = summary.mean_of([seed.thresholds.alarm for seed in seeds])
            row |= summarise_alarms(counts, self.test)
        confusion = np.sum([seed.mistakes.confusion() for seed in seeds], 0).tolist()
        each = [{k: v for k, v in seed.scores.items() if k != "curves"} for seed in seeds]
        return row | {"seeds": len(seeds), "views": views, "confusion": confusion, "by_seed": each}

    def verdicts(
        self, variants: Sequence[Variant], scored: Mapping[str, Sequence[SeedScores]]
    ) -> dict[str, Any]:
        def on(*views: str) -> dict[str, np.ndarray]:
            return {
                model: np.mean([[s.resampled[v][self.metric] for s in seeds] for v in views], 0)
                for model, seeds in scored.items()
            }

        pairs, groups = list(contrasts.comparisons(variants)), self.test.labelled_groups
        families = {family[0].name: family for family in contrasts.families(variants)}
        modules = {
            base: effects
            for base, family in families.items()
            if (effects := list(contrasts.main_effects(family)))
        }
        worsened = {
            name: on(*views)
            for name in CONDITIONS
            if set(views := [f"{name}-{strength}" for strength in STRENGTHS]) <= self.views.keys()
        }

        def in_conditions(compared: Sequence[contrasts.Contrast]) -> dict[str, Any]:
            return {
                name: judge(compared, scores, groups, tables=len(worsened))
                for name, scores in worsened.items()
            }

        external = self.pooled.get("external")
        return {
            "comparisons": judge(pairs, on("test"), groups),
            "effects": {
                base: judge([*own, *contrasts.interactions(families[base])], on("test"), groups)
                for base, own in modules.items()
            },
            "conditions": in_conditions(pairs),
            "condition_effects": {base: in_conditions(own) for base, own in modules.items()},
            "external": judge(pairs, on("external"), external.labelled_groups) if external else [],
        }


def inflation(*ways: tuple[StudyScorer, Sequence[SeedScores]]) -> dict[str, float | None]:
    """One model's scores the honest way, then the leaky way, and the gap with its interval."""
    row: dict[str, float | None] = {}
    for metric, key in enumerate(Scores._fields):
        sides = [
            (np.array([seed.resampled["test"][metric] for seed in seeds]), s.test.labelled_groups)
            for s, seeds in ways
        ]
        honest, leaky = (float(scores[:, 0].mean()) for scores, _ in sides)
        gap = leaky - honest
        ends = interval_around(gap, unpaired_reach(*sides))
        row |= {key: honest, f"leaky_{key}": leaky, f"{key}_inflation": gap}
        row |= {f"{key}_inflation_{end}": value for end, value in ends.items()}
    return row


def examples(
    variants: Sequence[Variant],
    scored: Mapping[str, Sequence[SeedScores]],
    validation: Mapping[str, float],
) -> dict[str, list[dict[str, Any]]]:
    """Pictures to show, by title. Models are chosen on validation, and seen at their first seed."""
    first = {model: seeds[0].mistakes for model, seeds in scored.items()}
    leader = max(validation, key=validation.__getitem__)
    pictures = {}
    for base, *others in contrasts.families(variants):
        if others:
            best = max((variant.name for variant in others), key=validation.__getitem__)
            photos = disagreements(first[base.name], first[best])
            pictures[f"{base.name} (above) and {best} (below), where they differ most"] = [
                first[model].picture(photo) for model in (base.name, best) for photo in photos
            ]
    worst = {
        "misses": first[leader].worst_misses(),
        "false alarms": first[leader].worst_false_alarms(),
    }
    for kind, photos in worst.items():
        pictures[f"The worst {kind} of {leader}"] = list(map(first[leader].picture, photos))
    return pictures
