"""The one annotation type: boxes as `xyxy`, in pixels of the upright image."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from railfast.storage import digest, read_record, write_record

MANIFEST = "dataset.json"


class Box(NamedTuple):
    label: str
    x1: float
    y1: float
    x2: float
    y2: float
    difficult: bool = False  # neither a hit nor a miss when scoring
    crowd: bool = False  # a region of many objects; ignored in scoring and hidden in training


@dataclass(frozen=True)
class Photo:
    file: str  # relative to the dataset's root, with forward slashes
    width: int
    height: int
    boxes: tuple[Box, ...]
    digest: str = ""  # of the file's bytes
    taken: float | None = None  # EXIF capture time, in seconds
    given_split: str | None = None  # the split that came with the data

    @property
    def has_targets(self) -> bool:
        """Whether there is a box that a detector must find."""
        return any(not (box.difficult or box.crowd) for box in self.boxes)

    @property
    def xyxy(self) -> np.ndarray:
        return np.array([box[1:5] for box in self.boxes], np.float64).reshape(-1, 4)


@dataclass(frozen=True)
class Dataset:
    root: Path
    classes: tuple[str, ...]
    photos: tuple[Photo, ...]
    defects: tuple[str, ...] = ()  # the classes that the user calls defects
    synthetic: bool = False  # drawn, so that every result from it must say so

    def path(self, photo: Photo) -> Path:
        return self.root / photo.file

    def labels(self, photo: Photo) -> np.ndarray:
        """The index in `classes` of each of the photo's boxes."""
        return np.array([self.classes.index(box.label) for box in photo.boxes], np.int64)

    def with_photos(self, photos: Iterable[Photo]) -> Dataset:
        return replace(self, photos=tuple(photos))

    def at(self, indices: Iterable[int]) -> Dataset:
        return self.with_photos(self.photos[index] for index in indices)

    def count_boxes(self) -> dict[str, int]:
        counts = Counter(box.label for photo in self.photos for box in photo.boxes)
        return {name: counts[name] for name in self.classes}

    @cached_property
    def digest(self) -> str:
        """Changes with any pixel, label or class, and not with where the dataset lies."""
        return digest([self.classes, [(photo.digest, photo.boxes) for photo in self.photos]])


def dataset_record(dataset: Dataset) -> dict[str, Any]:
    about = {"classes": dataset.classes, "defects": dataset.defects, "synthetic": dataset.synthetic}
    return {**about, "photos": [vars(photo) for photo in dataset.photos]}


def dataset_from(record: Mapping[str, Any], root: Path) -> Dataset:
    def photo(fields: dict[str, Any]) -> Photo:
        return Photo(**{**fields, "boxes": tuple(Box(*box) for box in fields["boxes"])})

    photos = tuple(map(photo, record["photos"]))
    classes, defects = tuple(record["classes"]), tuple(record["defects"])
    return Dataset(root, classes, photos, defects, record["synthetic"])


def save_dataset(dataset: Dataset, folder: Path) -> None:
    """Describe a dataset whose photos lie in `folder / "images"`."""
    write_record(folder / MANIFEST, dataset_record(dataset))


def load_dataset(folder: Path) -> Dataset:
    return dataset_from(read_record(folder / MANIFEST), folder / "images")
