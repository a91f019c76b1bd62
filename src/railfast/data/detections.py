"""The one detection type, and its files."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from railfast.storage import format_record, parse_record, replacing

SAME_OBJECT_IOU = 0.5


class Detections(NamedTuple):
    """What a model found in one photo."""

    boxes: np.ndarray  # (N, 4), xyxy in pixels of the upright photo
    scores: np.ndarray  # (N,)
    labels: np.ndarray  # (N,), indices into the list of classes


class Found(NamedTuple):
    """The `Detections` of a list of photos, end to end."""

    photo: np.ndarray  # (N,), ascending
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, photos: Iterable[Detections]) -> Found:
        parts = [cls(np.zeros(len(found.scores), int), *found) for found in photos]
        return cls.joined(parts, [1] * len(parts))

    @classmethod
    def joined(cls, parts: Sequence[Found], photo_counts: Sequence[int]) -> Found:
        firsts = np.cumsum(photo_counts) - photo_counts
        photo, *columns = map(np.concatenate, zip(*parts, strict=True))
        return cls(photo + firsts.repeat([len(part.photo) for part in parts]), *columns)

    def as_classes(self, own: Sequence[str], wanted: Sequence[str]) -> Found:
        """With labels that index `wanted`, and without the classes that it lacks."""
        labels = np.array([wanted.index(name) if name in wanted else -1 for name in own])[
            self.labels
        ]
        return self._replace(labels=labels).take(labels >= 0)

    def take(self, rows: np.ndarray) -> Found:
        return Found(*(column[rows] for column in self))


def survivors(boxes: np.ndarray, scores: np.ndarray, overlap: float) -> list[int]:
    """Non-maximum suppression: the rows that no better one overlaps by more than `overlap`."""
    xywh = np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], 1)
    ranks = 1.0 + np.argsort(np.argsort(-scores, kind="stable")[::-1])  # OpenCV needs them positive
    return list(cv2.dnn.NMSBoxes(xywh, ranks, 0, overlap))  # type: ignore[arg-type]


def save_found(path: Path, views: Mapping[str, Found]) -> None:
    """Detections on several sets of photos, in one compact file."""
    kinds = (np.int32, np.float32, np.float32, np.int32)
    arrays = {
        f"{view}/{field}": np.ascontiguousarray(array, kind)
        for view, found in views.items()
        for field, array, kind in zip(Found._fields, found, kinds, strict=True)
    }
    with replacing(path) as scratch:
        scratch.write_bytes(save(arrays, {"railfast": format_record({})}))


def load_found(path: Path, view: str) -> Found:
    with safe_open(path, "np") as file:
        parse_record(file.metadata()["railfast"], path)
        photo, boxes, scores, labels = (file.get_tensor(f"{view}/{f}") for f in Found._fields)
    return Found(photo.astype(int), boxes.astype(float), scores.astype(float), labels.astype(int))
