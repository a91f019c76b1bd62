"""YOLO: a text file per photo, with a row per box or polygon, and a list of class names."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

import yaml

from railfast.data.annotations import Box, Photo
from railfast.data.formats.parsed import Labels, Shape, bounds, class_name, number
from railfast.data.ingest.problems import Problems

CLASS_LISTS = frozenset({"classes.txt", "_classes.txt", "labels.txt", "_darknet.labels"})
PIXELS_FROM = 2  # a share of the photo's side is never this large


def is_class_list(file: PurePosixPath) -> bool:
    return file.name.lower() in CLASS_LISTS or file.suffix.lower() in (".names", ".yaml", ".yml")


def parse_class_list(text: str, file: PurePosixPath) -> dict[int, str] | None:
    """Names by id; None for a YAML file that is about something else."""
    if file.suffix.lower() not in (".yaml", ".yml"):
        names = [line.strip() for line in text.rstrip().splitlines()]
        if "" in names:
            raise ValueError(
                f"line {names.index('') + 1} is blank, so the ids after it are unclear. Remove it"
            )
        return dict(enumerate(map(class_name, names)))
    # BaseLoader builds only strings, so that a class called `no` or `01` keeps its name.
    settings = yaml.load(text, yaml.BaseLoader)
    if not isinstance(settings, dict) or "names" not in settings:
        return None
    if "kpt_shape" in settings:
        raise ValueError("it describes a keypoint dataset. Export boxes or polygons")
    listed = settings["names"]
    pairs = dict(enumerate(listed)) if isinstance(listed, list) else listed
    if not isinstance(pairs, dict) or not all(
        str(key).isdecimal() and isinstance(name, str) for key, name in pairs.items()
    ):
        raise ValueError("`names` must be a list of class names, or map ids to names")
    return dict(sorted((int(key), class_name(name)) for key, name in pairs.items()))


def _fields(row: str) -> list[str]:
    fields = [field.strip(",") for field in re.split(r"[\s;]+", row.strip("; \t"))]
    return fields if len(fields) >= 5 else re.split(r"[\s,]+", row.strip(","))


def _parse_row(row: str, names: dict[int, str] | None) -> Box:
    identity, *values = map(number, _fields(row))
    if len(values) == 4:
        x, y, width, height = values
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) >= 6 and len(values) % 2 == 0:
        corners = bounds(values)
    else:
        raise ValueError(
            f"it has {len(values) + 1} values. Write `class x y width height`, or a class and "
            "three or more polygon points"
        )
    if max(values) > PIXELS_FROM:
        raise ValueError("its values look like pixels. Divide them by the photo's width and height")
    if identity < 0 or not identity.is_integer():
        raise ValueError(f"the class id {identity:g} is not a whole number from 0 up")
    if names is not None and identity not in names:
        raise ValueError(
            f"the class id {identity:g} is not in the list of {len(names)} names, which counts "
            "from 0. Correct the id, or add its name"
        )
    return Box(names[int(identity)] if names else str(int(identity)), *corners)


def parse(
    text: str, origin: PurePosixPath, names: dict[int, str] | None, problems: Problems
) -> Labels:
    shapes = []
    for line, row in enumerate(text.splitlines(), 1):
        if row := row.partition("#")[0].strip():
            try:
                shapes.append(Shape(_parse_row(row, names), line))
            except ValueError as error:
                problems.error(str(origin), "bad-label", f"cannot read this row: {error}.", line)
    return Labels(origin, shapes, normalised=True)


def format_photo(photo: Photo, classes: Sequence[str]) -> str:
    rows = []
    for box in photo.boxes:
        x, width = (box.x1 + box.x2) / 2 / photo.width, (box.x2 - box.x1) / photo.width
        y, height = (box.y1 + box.y2) / 2 / photo.height, (box.y2 - box.y1) / photo.height
        rows.append(f"{classes.index(box.label)} {x:.10f} {y:.10f} {width:.10f} {height:.10f}\n")
    return "".join(rows)
