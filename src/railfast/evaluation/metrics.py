"""COCO average precision, with any photo counted any number of times."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from railfast.evaluation.matching import ClassMatches

RECALL_POINTS = np.linspace(0, 1, 101)
BLOCK = 2**20  # hits × resamples held at a time


class Scores(NamedTuple):
    map50: float
    map50_95: float


def _accumulate(operation: np.ufunc, table: np.ndarray) -> np.ndarray:
    """Down the rows, in place. For wide tables, row by row is several times as fast."""
    if table.shape[1] < 200:
        return operation.accumulate(table, out=table)
    for above, row in pairwise(table):
        operation(above, row, out=row)
    return table


def _average_precision(matches: ClassMatches, counts: np.ndarray) -> np.ndarray:
    to_find = matches.truths @ counts
    totals, total_of = np.unique(to_find, return_inverse=True)
    # How many recall points are reached by each number of hits, for each number to find.
    recalls = np.arange(totals[-1] + 1) / np.maximum(totals, 1)[:, None]
    reached = np.searchsorted(RECALL_POINTS, recalls, "right").astype(np.float32).ravel()
    offsets = (total_of * recalls.shape[1]).astype(np.int32)

    sums = np.zeros((len(matches.hit), len(to_find)))
    for level, (hit, alarm) in enumerate(zip(matches.hit, matches.false_alarm, strict=True)):
        # Precision peaks at hits, so the false alarms before each need only be counted.
        if ends := np.cumsum(alarm)[hit].tolist():
            photos = matches.photo[alarm][: ends[-1]]
            entries = np.ones(len(photos), np.float32), photos, [0, *ends]
            alarms = _accumulate(np.add, csr_array(entries, (len(ends), len(counts))) @ counts)
            hits = _accumulate(np.add, counts[matches.photo[hit]])
            envelope = hits / np.maximum(hits + alarms, 1)
            _accumulate(np.maximum, envelope[::-1])
            points = reached.take(hits.astype(np.int32) + offsets)
            points[1:] = points[1:] - points[:-1]
            sums[level] = np.einsum("ij,ij->j", envelope, points)
    return np.where(to_find > 0, sums / len(RECALL_POINTS), np.nan)


def average_precision(matches: ClassMatches, weights: np.ndarray | None = None) -> np.ndarray:
    """(thresholds, resamples) for `weights` (resamples, photos); NaN with nothing to find."""
    weights = np.ones((1, len(matches.truths))) if weights is None else weights
    blocks = np.array_split(
        weights, min(len(weights), 1 + matches.truths.sum() * len(weights) // BLOCK)
    )
    return np.hstack([_average_precision(matches, b.T.astype(np.float32, "C")) for b in blocks])


def resampled_scores(matches: Sequence[ClassMatches], weights: np.ndarray | None) -> np.ndarray:
    """(2, resamples): mAP50 and mAP50:95, over the classes that are present; NaN if none is."""
    table = np.ma.masked_invalid([average_precision(one_class, weights) for one_class in matches])
    levels = table.mean(0).filled(np.nan)
    return np.stack([levels[0], levels.mean(0)])


def mean_average_precision(matches: Sequence[ClassMatches]) -> Scores:
    return Scores(*resampled_scores(matches, None)[:, 0].tolist())
