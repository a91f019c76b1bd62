"""The one detection type, and its files."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from railfast.data.annotations import Dataset
from railfast.data.layout import PhotoIndex, folded
from railfast.data.tables import write_table
from railfast.errors import RailfastError, nearest
from railfast.storage import write_text


class Detections(NamedTuple):
    """What a model found in one photo."""

    boxes: np.ndarray  # (N, 4), xyxy in pixels of the upright photo
    scores: np.ndarray  # (N,)
    labels: np.ndarray  # (N,), indices into the list of classes


def as_rows(file: str, found: Detections, classes: Sequence[str]) -> list[dict[str, Any]]:
    """The form in which detections are stored and exchanged."""
    columns = (found.boxes.round(3).tolist(), found.scores.round(7).tolist(), found.labels)
    return [
        {"file": file, "label": classes[label], "score": score, "box": box}
        for box, score, label in zip(*columns, strict=True)
    ]


def write_detections(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    if path.suffix.lower() == ".csv":
        cells = ((row["file"], row["label"], row["score"], *row["box"]) for row in rows)
        write_table(path, ("file", "label", "score", "x1", "y1", "x2", "y2"), cells)
    else:
        write_text(path, "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")


class _Row(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
    file: str
    label: str
    score: float
    box: tuple[float, float, float, float]


def read_detections(path: Path, dataset: Dataset) -> dict[str, Detections]:
    """Each photo's detections, from a JSON list as `write_detections` writes it."""
    try:
        rows = TypeAdapter(list[_Row]).validate_python(json.loads(path.read_bytes()))
    except ValidationError as error:
        first = error.errors()[0]
        raise RailfastError(
            f"{path} must be a list of {{file, label, score, box: [x1, y1, x2, y2]}}. "
            f"At {list(first['loc'])}: {first['msg']}."
        ) from None
    except (OSError, ValueError) as error:
        raise RailfastError(f"{path} cannot be read as JSON: {error}.") from None

    labels = {folded(name): index for index, name in enumerate(dataset.classes)}
    named = cache(PhotoIndex(PurePosixPath(photo.file) for photo in dataset.photos).named)
    by_photo: dict[str, list[_Row]] = {photo.file: [] for photo in dataset.photos}
    for row in rows:
        if len(named(row.file)) != 1:
            raise RailfastError(
                f"{path}: '{row.file}' is not one photo of the dataset. Give paths from its top."
            )
        if folded(row.label) not in labels:
            raise RailfastError(
                f"{path}: the dataset has no class '{row.label}'. "
                f"The nearest is '{nearest(row.label, dataset.classes)}'."
            )
        if row.box[2] < row.box[0] or row.box[3] < row.box[1]:
            raise RailfastError(f"{path}: the box {list(row.box)} is not [x1, y1, x2, y2].")
        by_photo[str(named(row.file)[0])].append(row)
    return {
        file: Detections(
            np.array([row.box for row in own]).reshape(-1, 4),
            np.array([row.score for row in own]),
            np.array([labels[folded(row.label)] for row in own], int),
        )
        for file, own in by_photo.items()
    }
