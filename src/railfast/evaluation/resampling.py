"""Paper 2's protocol: 50 resampled test sets, the highest and lowest dropped, mean ± SD."""

from collections.abc import Sequence

import numpy as np

from railfast.evaluation.matching import ClassMatches
from railfast.evaluation.metrics import mean_average_precision

RESAMPLES = 50


def resample_weights(groups: Sequence[int], labelled: Sequence[bool]) -> np.ndarray:
    """(RESAMPLES, photos): how often each photo is drawn, the same for every model.

    Whole groups are drawn with replacement, because copies of a photo are not independent.
    """
    if not any(labelled):
        raise ValueError("there is nothing to score")
    names, group_of = np.unique(groups, return_inverse=True)
    rng = np.random.default_rng(0)
    draws: list[np.ndarray] = []
    while len(draws) < RESAMPLES:
        weights = rng.multinomial(len(names), np.full(len(names), 1 / len(names)))[group_of]
        if weights @ np.asarray(labelled):  # background alone has no AP
            draws.append(weights)
    return np.array(draws)


def resampled_scores(matches: Sequence[ClassMatches], weights: np.ndarray) -> np.ndarray:
    """(resamples, 2): mAP50 and mAP50:95."""
    return np.array([mean_average_precision(matches, row) for row in weights])


def trimmed(values: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """Mean and SD without the highest and the lowest value."""
    kept = np.sort(values)[1:-1]
    return float(kept.mean()), float(kept.std(ddof=1))
