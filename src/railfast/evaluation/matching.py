"""Which detections are right, by COCO's rules. Done once; every later score only reweights it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from railfast.data.annotations import Dataset
from railfast.data.detections import SAME_OBJECT_IOU, Found, survivors

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
MAX_PER_CLASS = 100  # in one photo


class Truth(NamedTuple):
    """All the labelled boxes of a dataset, in its order."""

    photo: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    crowd: np.ndarray
    ignored: np.ndarray  # a crowd, or marked difficult
    photos: int
    classes: int

    @classmethod
    def of(cls, dataset: Dataset) -> Truth:
        rows = [
            (index, dataset.classes.index(box.label), *box[1:])
            for index, photo in enumerate(dataset.photos)
            for box in photo.boxes
        ]
        table = np.array(rows, float).reshape(-1, 8)
        (photo, labels), (difficult, crowd) = table[:, :2].T.astype(int), table[:, 6:].T > 0
        counts = len(dataset.photos), len(dataset.classes)
        return cls(photo, table[:, 2:6], labels, crowd, difficult | crowd, *counts)


class ClassMatches(NamedTuple):
    """One class's D detections over a dataset, best first."""

    photo: np.ndarray  # (D,), the photo that each is in
    scores: np.ndarray  # (D,)
    hit: np.ndarray  # (thresholds, D)
    false_alarm: np.ndarray  # (thresholds, D); neither is set on a difficult or crowd box
    truths: np.ndarray  # (photos,), the boxes that there were to find
    detection: np.ndarray  # (D,), each one's row in `Found`
    taken: np.ndarray  # (D,), the row in `Truth` that it took at IoU 0.5, or -1


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def _place_in_run(keys: np.ndarray) -> np.ndarray:
    """For sorted keys, how many equal ones come before each."""
    return np.arange(len(keys)) - np.searchsorted(keys, keys)


def overlapping_pairs(
    truth: Truth, found: Found, margin: float = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each detection and box of one photo and class with an IoU of 0.5 or more, and that IoU.

    Against a crowd it is the share of the detection inside. `margin` is added to every side.
    """
    theirs, ours = (x.photo * truth.classes + x.labels for x in (truth, found))
    order = np.argsort(theirs, kind="stable")
    first, last = (np.searchsorted(theirs[order], ours, side) for side in ("left", "right"))
    detection = np.repeat(np.arange(len(ours)), last - first)
    box = order[first[detection] + _place_in_run(detection)]

    grown = np.array([0, 0, margin, margin])
    a, b = found.boxes[detection] + grown, truth.boxes[box] + grown
    sides = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(0)
    shared = sides[:, 0] * sides[:, 1]
    union = np.where(truth.crowd[box], areas(a), areas(a) + areas(b) - shared)
    overlap = np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
    close = overlap >= IOU_THRESHOLDS[0]
    return detection[close], box[close], overlap[close]


def _take_boxes(truth: Truth, found: Found, cells: np.ndarray) -> np.ndarray:
    """(thresholds, D): in turn, each detection takes the free box that it overlaps most, or -1.

    `found` is sorted by cell, one photo's class, and then by score. All cells take turns together.
    """
    detection, box, overlap = overlapping_pairs(truth, found)
    contenders, contender = np.unique(detection, return_inverse=True)
    turn = _place_in_run(cells[contenders])[contender]
    # An ignored box is a last resort. Of equal overlaps the last box wins, as in pycocotools.
    order = np.lexsort((-box, -overlap, truth.ignored[box], detection, turn))
    taken = np.full((len(IOU_THRESHOLDS), len(cells)), -1)
    free = np.ones((len(IOU_THRESHOLDS), len(truth.boxes)), bool)
    for pairs in np.split(order, np.flatnonzero(np.diff(turn[order])) + 1) if len(order) else ():
        possible = free[:, box[pairs]] & (overlap[pairs] >= IOU_THRESHOLDS[:, None])
        starts = np.flatnonzero(np.diff(detection[pairs], prepend=-1))
        choice = np.minimum.reduceat(
            np.where(possible, np.arange(len(pairs)), len(pairs)), starts, 1
        )
        level, chooser = np.nonzero(choice < len(pairs))
        chosen = pairs[choice[level, chooser]]
        taken[level, detection[chosen]] = box[chosen]
        free[level, box[chosen]] = truth.crowd[box[chosen]]
    return taken


def match(
    truth: Truth, found: Found, area_range: Sequence[float] = (0, np.inf)
) -> list[ClassMatches]:
    """One entry per class. Boxes and stray detections outside `area_range` are ignored."""

    def outside(boxes: np.ndarray) -> np.ndarray:
        return (areas(boxes) < area_range[0]) | (areas(boxes) > area_range[1])

    truth = truth._replace(ignored=truth.ignored | outside(truth.boxes))
    cells = found.photo * truth.classes + found.labels
    rows = np.lexsort((-found.scores, cells))
    rows = rows[_place_in_run(cells[rows]) < MAX_PER_CLASS]
    found = found.take(rows)
    taken = _take_boxes(truth, found, cells[rows])
    hit = np.append(~truth.ignored, False)[taken]
    false_alarm = (taken < 0) & ~outside(found.boxes)

    matches, ranking = [], np.argsort(-found.scores, kind="stable")
    for label in range(truth.classes):
        own = ranking[found.labels[ranking] == label]
        to_find = truth.photo[(truth.labels == label) & ~truth.ignored]
        outcomes = hit[:, own], false_alarm[:, own], np.bincount(to_find, minlength=truth.photos)
        matches.append(
            ClassMatches(found.photo[own], found.scores[own], *outcomes, rows[own], taken[0, own])
        )
    return matches


def match_as_one(truth: Truth, found: Found, labels: Sequence[int]) -> ClassMatches:
    """With the classes `labels` taken for one, and each object reported once."""
    rows = np.flatnonzero(np.isin(found.labels, labels))
    photos = np.split(rows, np.flatnonzero(np.diff(found.photo[rows])) + 1)
    rows = np.concatenate(
        [own[survivors(found.boxes[own], found.scores[own], SAME_OBJECT_IOU)] for own in photos]
    )
    merged = truth._replace(labels=(~np.isin(truth.labels, labels)).astype(int), classes=2)
    matches = match(merged, found.take(rows)._replace(labels=np.zeros_like(rows)))[0]
    return matches._replace(detection=rows[matches.detection])
