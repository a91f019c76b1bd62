"""How many defects are caught within a budget of false alarms."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from scipy.special import betaincinv, gammaincinv

from railfast.data.detections import Found
from railfast.errors import RailfastError
from railfast.evaluation.matching import ClassMatches, match_as_one
from railfast.evaluation.resampling import ScoredSet

USUAL_BUDGET = 0.1  # false alarms per photo
RESOLVING_ALARMS = 3  # with none seen in n photos, the rate is under 3/n at 95% confidence
TAILS = np.array([0.025, 0.975])


def resolved_budget(budget: float | None, validation_photos: int) -> float:
    """Without a budget: the usual one, or else the finest that these photos allow."""
    finest = RESOLVING_ALARMS / validation_photos
    if budget is not None and budget < finest * (1 - 1e-9):
        raise RailfastError(
            f"A budget of {budget:.3g} false alarms per photo needs "
            f"{ceil(RESOLVING_ALARMS / budget - 1e-9):,} validation photos to set a threshold, "
            f"and there are {validation_photos}. Add photos, or allow "
            f"{ceil(1000 * finest) / 1000} per photo."
        )
    return budget or max(USUAL_BUDGET, finest)


def match_defects(photos: ScoredSet, found: Found) -> ClassMatches:
    """A defect that is given another defect's class is still caught."""
    dataset = photos.dataset
    return match_as_one(photos.truth, found, [dataset.classes.index(d) for d in dataset.defects])


def alarm_threshold(validation: ClassMatches, budget: float) -> float:
    """The lowest score that keeps the false alarms within the budget."""
    alarms = validation.scores[validation.false_alarm[0]]
    allowed = int(budget * len(validation.truths) + 1e-9)
    if allowed < len(alarms):
        return float(alarms[allowed]) + 1e-6
    return float(validation.scores.min(initial=1))


def counts_per_photo(matches: ClassMatches, threshold: float) -> np.ndarray:
    """(3, photos): defects, those caught, and false alarms."""
    raised, photos = matches.scores >= threshold, len(matches.truths)
    outcomes = (matches.photo[raised & kind[0]] for kind in (matches.hit, matches.false_alarm))
    return np.array([matches.truths, *(np.bincount(own, minlength=photos) for own in outcomes)])


def _mean_and_variance(
    events: np.ndarray, chances: np.ndarray, test: ScoredSet
) -> tuple[float, float]:
    """Of events (seeds, photos) per chance, over both resamples and seeds."""
    totals = test.weights @ chances
    rates = (events @ test.weights.T)[:, totals > 0] / totals[totals > 0]
    between_seeds = rates[:, 0].var(ddof=1) / len(rates) if len(rates) > 1 else 0
    return float(rates[:, 0].mean()), float(rates[:, 1:].mean(0).var() + between_seeds)


def summarise_alarms(counts: Sequence[np.ndarray], test: ScoredSet) -> dict[str, float]:
    """Recall and false alarms per photo, from each seed's counts, with 95% intervals.

    These are exact intervals at the number of independent cases that would vary as much (Korn and
    Graubard, 1998), so that they stay wide when nothing was missed.
    """
    (defects, *_), caught, alarms = np.swapaxes(counts, 0, 1).astype(float)
    recall, variance = _mean_and_variance(caught, defects, test)
    cases = (
        min(defects.sum(), recall * (1 - recall) / variance)
        if variance > 1e-12
        else test.groups_with(defects)
    )
    hits = recall * cases
    low, high = np.nan_to_num(
        betaincinv([hits, hits + 1], [cases - hits + 1, cases - hits], TAILS), nan=recall
    )

    rate, variance = _mean_and_variance(alarms, np.ones(len(defects)), test)
    photos = min(len(defects), rate / variance) if variance > 1e-12 else len(set(test.groups))
    fewest, most = np.nan_to_num(gammaincinv([rate * photos, rate * photos + 1], TAILS)) / photos
    return {
        "defect_recall": recall,
        "defect_recall_low": float(low),
        "defect_recall_high": float(high),
        "false_alarms": rate,
        "false_alarms_low": float(fewest),
        "false_alarms_high": float(most),
    }
