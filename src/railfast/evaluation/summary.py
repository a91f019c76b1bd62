"""Every score of one set of detections, and their summary over a model's seeds."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from railfast.data.detections import Found
from railfast.evaluation import curves
from railfast.evaluation.alarms import alarm_threshold, counts_per_photo, match_defects
from railfast.evaluation.matching import Truth, areas, match
from railfast.evaluation.metrics import Scores, average_precision, mean_average_precision
from railfast.evaluation.resampling import PAPER_RESAMPLES, ScoredSet, trimmed

SIZES = ("small", "medium", "large")
# The key of each class's score, and of their mean.
MEAN_OF = {
    "ap50": "map50",
    "ap50_95": "map50_95",
    "voc_ap50": "voc_map50",
    **{key: key for key in ("precision", "recall", "f1", "miss_rate")},
}


class Thresholds(NamedTuple):
    reporting: float  # for P, R and F1
    alarm: float | None = None  # for defects, if there are any


def choose_thresholds(validation: ScoredSet, found: Found, budget: float | None) -> Thresholds:
    reporting = curves.best_threshold(match(validation.truth, found))
    if budget is None:
        return Thresholds(reporting)
    return Thresholds(reporting, alarm_threshold(match_defects(validation, found), budget))


def size_edges(truth: Truth) -> list[float]:
    """The square roots of the areas that part the boxes into thirds."""
    return np.sqrt(np.quantile(areas(truth.boxes[~truth.ignored]), [1 / 3, 2 / 3])).tolist()


def score_detections(test: ScoredSet, found: Found, thresholds: Thresholds) -> dict[str, Any]:
    """Class means, then `classes`, `sizes` and `curves`. Classes without boxes are left out."""
    truth, matches = test.truth, match(test.truth, found)
    voc, present, classes = curves.voc_average_precisions(truth, found), [], {}
    for name, own, voc_ap in zip(test.dataset.classes, matches, voc, strict=True):
        if own.truths.any():
            ap, at_threshold = (
                average_precision(own),
                curves.precision_recall_f1(own, thresholds.reporting),
            )
            values = ap[0, 0], ap.mean(), voc_ap, *at_threshold, curves.log_average_miss_rate(own)
            classes[name] = dict(zip(MEAN_OF, map(float, values), strict=True))
            present.append(own)

    ranges = pairwise(np.square([0, *size_edges(truth), np.inf]))
    by_size = [mean_average_precision(match(truth, found, limits)).map50_95 for limits in ranges]
    precisions = [curves.precision_curve(own) for own in present]
    misses = [curves.miss_rates(own, curves.MISS_CURVE_POINTS) for own in present]
    return {
        **{
            mean: float(np.mean([c[key] for c in classes.values()]))
            for key, mean in MEAN_OF.items()
        },
        "threshold": thresholds.reporting,
        "classes": classes,
        "sizes": {s: score for s, score in zip(SIZES, by_size, strict=True) if not np.isnan(score)},
        "curves": {
            "precision": np.mean(precisions, 0).tolist(),
            "miss_rate": np.mean(misses, 0).tolist(),
        },
    }


def defect_counts(test: ScoredSet, found: Found, thresholds: Thresholds) -> np.ndarray | None:
    """None if there is no threshold for defects, or no defect to find."""
    if thresholds.alarm is None:
        return None
    counts = counts_per_photo(match_defects(test, found), thresholds.alarm)
    return counts if counts[0].any() else None


def mean_of(values: Sequence[Any]) -> Any:
    """Of numbers, lists of them, or mappings of those."""
    if isinstance(values[0], Mapping):
        return {key: mean_of([value[key] for value in values]) for key in values[0]}
    return np.mean(values, 0).tolist()


def summarise_resamples(resampled: np.ndarray) -> dict[str, float | None]:
    """From (seeds, 2, 1 + resamples). Paper 2's 50 runs are the seeds, if there are as many."""
    row: dict[str, float | None] = {}
    for name, table in zip(Scores._fields, resampled.swapaxes(0, 1), strict=True):
        whole = table[:, 0]
        runs = whole if len(whole) >= PAPER_RESAMPLES else table[:, 1 : 1 + PAPER_RESAMPLES].mean(0)
        row[name], row[f"{name}_sd"] = trimmed(runs)
        row[f"{name}_seed_sd"] = float(whole.std(ddof=1)) if len(whole) > 1 else None
        row[f"whole_{name}"] = float(whole.mean())
    return row
