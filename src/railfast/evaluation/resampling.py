"""A test set and its resamples. Paper 2's protocol takes the first 50, and drops the extremes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from railfast.data.annotations import Dataset
from railfast.evaluation.matching import Truth

RESAMPLES, PAPER_RESAMPLES = 1000, 50


def resample_weights(groups: Sequence[int], labelled: Sequence[bool]) -> np.ndarray:
    """(1 + RESAMPLES, photos): how often each photo counts. Row 0 is the test set as it is.

    Whole groups are drawn with replacement, because copies of a photo are not independent.
    """
    if not any(labelled):
        raise ValueError("there is nothing to score")
    names, group_of = np.unique(groups, return_inverse=True)
    rng, has_boxes = np.random.default_rng(0), np.asarray(labelled)
    draws = [np.ones(len(groups), np.uint8)]
    while len(draws) <= RESAMPLES:
        weights = np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))
        if weights[group_of][has_boxes].any():  # background alone has no AP
            draws.append(weights[group_of].astype(np.uint8))
    return np.array(draws)


@dataclass(frozen=True)
class ScoredSet:
    """Photos to score on. Every model gets the same resamples of them."""

    dataset: Dataset
    groups: Sequence[int]

    @cached_property
    def truth(self) -> Truth:
        return Truth.of(self.dataset)

    @cached_property
    def weights(self) -> np.ndarray:
        return resample_weights(self.groups, [p.has_targets for p in self.dataset.photos])

    def groups_with(self, boxes_per_photo: np.ndarray) -> int:
        return len(set(np.asarray(self.groups)[boxes_per_photo > 0]))

    @cached_property
    def labelled_groups(self) -> int:
        return self.groups_with(np.array([photo.has_targets for photo in self.dataset.photos]))

    @classmethod
    def joined(cls, parts: Sequence[ScoredSet]) -> ScoredSet:
        photos = (photo for part in parts for photo in part.dataset.photos)
        return cls(parts[0].dataset.with_photos(photos), [g for p in parts for g in p.groups])


def trimmed(values: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """Mean and SD without the highest and the lowest value."""
    kept = np.sort(values)[1:-1]
    return float(kept.mean()), float(kept.std(ddof=1))
