"""COCO average precision, with any photo counted any number of times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from railfast.evaluation.matching import IOU_THRESHOLDS, ClassMatches

RECALL_POINTS = np.linspace(0, 1, 101)


class Scores(NamedTuple):
    map50: float
    map50_95: float


def average_precision(matches: ClassMatches, weights: np.ndarray | None = None) -> np.ndarray:
    """AP at each IoU threshold; NaN for a class with nothing to find."""
    weights = np.ones(len(matches.truths), int) if weights is None else weights
    to_find = weights @ matches.truths
    if to_find == 0:
        return np.full(len(IOU_THRESHOLDS), np.nan)
    counts = weights[matches.photo]
    hits, alarms = ((kind * counts).cumsum(1) for kind in (matches.hit, matches.false_alarm))
    precision = np.pad(hits / np.maximum(hits + alarms, 1), ((0, 0), (0, 1)))
    envelope = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
    return np.array(
        [
            best[np.searchsorted(recall, RECALL_POINTS)].mean()
            for best, recall in zip(envelope, hits / to_find, strict=True)
        ]
    )


def mean_average_precision(
    matches: Sequence[ClassMatches], weights: np.ndarray | None = None
) -> Scores:
    """The mean over the classes that are present; NaN if none is."""
    table = np.array([average_precision(one_class, weights) for one_class in matches])
    present = table[~np.isnan(table[:, 0])]
    if not len(present):
        return Scores(np.nan, np.nan)
    return Scores(float(present[:, 0].mean()), float(present.mean()))
