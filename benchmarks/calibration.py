"""How often verdicts are false, and how often a true difference is found, on simulated tables.

    uv run python benchmarks/calibration.py [--tables N]

A table is paper 2's: seven variants, each against one base. A score is the mean over test groups
of the group's difficulty plus three sources of noise, whose sizes each scenario sets.
"""

import argparse
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from railfast.data.detections import Found
from railfast.evaluation.contrasts import comparisons
from railfast.evaluation.matching import Truth, match
from railfast.evaluation.metrics import resampled_scores
from railfast.evaluation.resampling import resample_weights
from railfast.evaluation.verdicts import judge
from railfast.models.catalogue import PAPER2, find_variant

PAIR = tuple(PAPER2)[:2]
CONTRASTS = list(comparisons([find_variant(name, {}) for name in PAPER2]))
SEEDS, GROUPS = (2, 3, 5), (10, 30, 200)


class Scenario(NamedTuple):
    """Standard deviations on the whole test set."""

    seed: float  # a training's own quality
    photos: float  # a model's luck with the photos, whatever the seed; skewed, as rare failures are
    both: float  # a training's luck with the photos
    erratic: float = 1  # how many times as much the last model's trainings vary


SCENARIOS = {
    "even mix": Scenario(1, 0.5, 1),
    "seeds dominate": Scenario(1, 0.1, 0.3),
    "photos dominate": Scenario(0.2, 1, 0.3),
    "one erratic model": Scenario(1, 0.5, 1, erratic=3),
}


@cache
def weights_for(groups: int) -> np.ndarray:
    return resample_weights(range(groups), [True] * groups)


def simulated_table(
    rng: np.random.Generator, noise: Scenario, seeds: int, groups: int, errors: float = 0
) -> list[dict]:
    """The last model is truly better by `errors` standard errors."""
    models = len(PAPER2)
    per_group = (
        5 * rng.normal(size=groups)
        + noise.photos * (rng.gamma(4, 0.5, (models, 1, groups)) - 2)
        + noise.both * rng.normal(size=(models, seeds, groups))
    )
    quality = noise.seed * rng.normal(size=(models, seeds, 1))
    quality[-1] *= noise.erratic
    training = noise.seed**2 * (1 + noise.erratic**2) + 2 * noise.both**2
    quality[-1] += errors * np.sqrt(training / seeds + 2 * noise.photos**2)
    scores = quality + per_group @ (weights_for(groups).T / np.sqrt(groups))
    return judge(CONTRASTS, dict(zip(PAPER2, scores, strict=True)), groups)


def table_of_detections(rng: np.random.Generator, seeds: int, groups: int) -> list[dict]:
    """Two equal detectors, scored by real mAP50:95, which is neither linear nor normal."""
    photo = np.repeat(np.arange(groups), 2)
    boxes, never = np.tile([[0.0, 0, 50, 50], [60, 0, 110, 50]], (groups, 1)), photo < 0
    truth = Truth(photo, boxes, rng.integers(2, size=len(photo)), never, never, groups, 2)
    difficulty, scores = rng.normal(size=groups), {}
    for model in PAIR:
        weakness, rows = rng.normal(0, 0.5, groups), []
        for _ in range(seeds):
            hard = (difficulty + weakness + rng.normal(0, 0.5, groups))[photo] + rng.normal(0, 0.2)
            shifted = boxes + rng.normal(size=boxes.shape) * np.exp(0.5 + hard / 2)[:, None]
            labels = truth.labels ^ (hard + rng.normal(size=len(hard)) > 2)
            found = Found(photo, shifted, rng.normal(size=len(hard)) - hard, labels)
            rows.append(resampled_scores(match(truth, found), weights_for(groups))[1])
        scores[model] = np.array(rows)
    return judge([CONTRASTS[0]._replace(family=PAIR)], scores, groups)


def has_verdict(table: list[dict]) -> bool:
    return any(row["verdict"] != "inconclusive" for row in table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=2000)
    tables, rng = range(parser.parse_args().tables), np.random.default_rng(0)
    print(f"Per cent of {len(tables)} tables, at {GROUPS} test groups.")
    for name, noise in SCENARIOS.items():
        found = [
            np.mean(
                [simulated_table(rng, noise, 5, g, 4)[-1]["verdict"] == "better" for _ in tables]
            )
            for g in GROUPS
        ]
        print(f"{name}, 4 standard errors found at 5 seeds:", np.round(100 * np.array(found), 1))
    for (name, noise), seeds in product(SCENARIOS.items(), SEEDS):
        false = [
            np.mean([has_verdict(simulated_table(rng, noise, seeds, g)) for _ in tables])
            for g in GROUPS
        ]
        print(f"{name}, false at {seeds} seeds:", np.round(100 * np.array(false), 1))
    false = np.mean([has_verdict(table_of_detections(rng, 5, GROUPS[0])) for _ in tables])
    print(f"one pair by real mAP, false at 5 seeds and {GROUPS[0]} groups: {100 * false:.1f}")
