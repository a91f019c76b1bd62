"""Scores at IoU 0.5 along the ranking: P, R and F1, miss rates, and Pascal VOC's AP."""

from collections.abc import Sequence

import numpy as np

from railfast.data.detections import Found
from railfast.evaluation.matching import ClassMatches, Truth, overlapping_pairs
from railfast.evaluation.metrics import RECALL_POINTS

MISS_RATE_POINTS = np.logspace(-2, 0, 9)  # false positives per image
MISS_CURVE_POINTS = np.logspace(-2, 1, 37)
THRESHOLDS = np.linspace(0.001, 0.999, 999)


def _running_counts(matches: ClassMatches) -> tuple[np.ndarray, np.ndarray]:
    """Hits and false alarms among the best 0, 1, 2, … detections."""
    hits, alarms = (np.append(0, kind[0].cumsum()) for kind in (matches.hit, matches.false_alarm))
    return hits, alarms


def _envelope(hits: np.ndarray, alarms: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate((hits / np.maximum(hits + alarms, 1))[::-1])[::-1]


def precision_recall_f1(matches: ClassMatches, thresholds: np.ndarray | float) -> np.ndarray:
    kept = np.searchsorted(-matches.scores, -np.asarray(thresholds), "right")
    hits, alarms = (counts[kept] for counts in _running_counts(matches))
    to_find = matches.truths.sum()
    precision = hits / np.maximum(hits + alarms, 1)
    return np.array([precision, hits / to_find, 2 * hits / (hits + alarms + to_find)])


def best_threshold(validation: Sequence[ClassMatches]) -> float:
    """The middle one of the thresholds with the highest class-mean F1."""
    f1 = np.mean([precision_recall_f1(m, THRESHOLDS)[2] for m in validation if m.truths.any()], 0)
    best = THRESHOLDS[f1 == f1.max()]
    return round(float(best[len(best) // 2]), 3)


def precision_curve(matches: ClassMatches) -> np.ndarray:
    """At RECALL_POINTS."""
    hits, alarms = _running_counts(matches)
    first_there = np.searchsorted(hits / matches.truths.sum(), RECALL_POINTS)
    return np.append(_envelope(hits, alarms), 0)[first_there]


def miss_rates(matches: ClassMatches, per_image: np.ndarray) -> np.ndarray:
    hits, alarms = _running_counts(matches)
    last_within = np.searchsorted(alarms / len(matches.truths), per_image, "right") - 1
    return 1 - hits[last_within] / matches.truths.sum()


def log_average_miss_rate(matches: ClassMatches) -> float:
    """Caltech's definition (Dollár et al., 2012), counting all images."""
    return float(np.exp(np.log(miss_rates(matches, MISS_RATE_POINTS).clip(1e-10)).mean()))


def voc_average_precisions(truth: Truth, found: Found) -> list[float]:
    """All-point AP of each class. Sides count one more pixel, and a detection has one chance."""
    found = found.take(np.argsort(-found.scores, kind="stable"))
    detection, box, overlap = overlapping_pairs(truth, found, margin=1)
    worst_first = np.lexsort((-box, overlap))
    best_box = np.full(len(found.scores), -1)
    best_box[detection[worst_first]] = box[worst_first]
    counted = ~np.append(truth.ignored, False)[best_box]
    hit = np.zeros(len(best_box), bool)
    hit[np.unique(best_box, return_index=True)[1]] = True
    hit &= best_box >= 0

    results = []
    for label in range(truth.classes):
        own, to_find = hit[counted & (found.labels == label)], truth.labels[~truth.ignored] == label
        area = _envelope(own.cumsum(), (~own).cumsum())[own].sum()
        results.append(float(area / to_find.sum()) if to_find.any() else np.nan)
    return results
