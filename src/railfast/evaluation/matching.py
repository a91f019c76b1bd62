"""Which detections are right, by COCO's rules. Done once; every later score only reweights it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from railfast.data.annotations import Dataset
from railfast.data.detections import Detections

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
MAX_PER_CLASS = 100  # in one photo


class ClassMatches(NamedTuple):
    """One class's D detections over a dataset, best first."""

    photo: np.ndarray  # (D,), the photo that each is in
    hit: np.ndarray  # (thresholds, D)
    false_alarm: np.ndarray  # (thresholds, D); neither is set on a difficult or crowd box
    truths: np.ndarray  # (photos,), the boxes that there were to find


def _overlaps(found: np.ndarray, truth: np.ndarray, crowd: np.ndarray) -> np.ndarray:
    """IoU (D, G); against a crowd, the share of the detection that lies inside it."""
    low = np.maximum(found[:, None, :2], truth[:, :2])
    shared = (np.minimum(found[:, None, 2:], truth[:, 2:]) - low).clip(0).prod(2)
    found_area = (found[:, 2:] - found[:, :2]).prod(1)[:, None]
    union = np.where(crowd, found_area, found_area + (truth[:, 2:] - truth[:, :2]).prod(1) - shared)
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)


def _match_photo(
    overlaps: np.ndarray, ignored: np.ndarray, crowd: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each detection in turn takes the free box that it overlaps most, at every threshold."""
    detections, truths = overlaps.shape
    hit = np.zeros((len(IOU_THRESHOLDS), detections), bool)
    false_alarm = ~hit
    free = np.ones((len(IOU_THRESHOLDS), truths), bool)
    for index in np.flatnonzero((overlaps >= IOU_THRESHOLDS[0]).any(1)):
        open_to = free & (overlaps[index] >= IOU_THRESHOLDS[:, None])
        levels = np.flatnonzero(open_to.any(1))
        if len(levels):
            open_to = open_to[levels]
            open_to &= ~(ignored & (open_to & ~ignored).any(1, keepdims=True))
            # Of equal overlaps the last box wins, as in pycocotools.
            taken = truths - 1 - (open_to * overlaps[index])[:, ::-1].argmax(1)
            free[levels, taken] = crowd[taken]
            hit[levels, index], false_alarm[levels, index] = ~ignored[taken], False
    return hit, false_alarm


def match(dataset: Dataset, detections: Iterable[Detections]) -> list[ClassMatches]:
    """`detections` has one entry per photo, in order. The result has one per class."""
    no_outcome = np.zeros((len(IOU_THRESHOLDS), 0), bool)
    nothing = (np.zeros(0), np.zeros(0, int), no_outcome, no_outcome)
    parts: list[list[tuple[np.ndarray, ...]]] = [[nothing] for _ in dataset.classes]
    truths = np.zeros((len(dataset.classes), len(dataset.photos)), int)
    for position, (photo, found) in enumerate(zip(dataset.photos, detections, strict=True)):
        labels = dataset.labels(photo)
        crowd = np.array([box.crowd for box in photo.boxes], bool)
        ignored = np.array([box.crowd or box.difficult for box in photo.boxes], bool)
        overlaps = _overlaps(found.boxes, photo.xyxy, crowd)
        ranking = np.argsort(-found.scores, kind="stable")
        for label, part in enumerate(parts):
            ranked, own = ranking[found.labels[ranking] == label][:MAX_PER_CLASS], labels == label
            truths[label, position] = (own & ~ignored).sum()
            if len(ranked):
                outcome = _match_photo(overlaps[ranked][:, own], ignored[own], crowd[own])
                part.append((found.scores[ranked], np.full(len(ranked), position), *outcome))

    matches = []
    for part, class_truths in zip(parts, truths, strict=True):
        scores, photos, hit, alarm = (np.concatenate(c, -1) for c in zip(*part, strict=True))
        order = np.argsort(-scores, kind="stable")
        matches.append(ClassMatches(photos[order], hit[:, order], alarm[:, order], class_truths))
    return matches
