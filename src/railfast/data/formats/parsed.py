"""What every parser yields: labels as the file states them, not yet checked against a photo."""

import math
import unicodedata
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from railfast.data.annotations import Box


class Shape(NamedTuple):
    box: Box
    line: int | None = None
    name: str = "the box"  # how to find it, in a file without useful lines


class Labels(NamedTuple):
    """One photo's labels."""

    origin: PurePosixPath  # the file that they come from
    shapes: list[Shape]
    image: str = ""  # the photo's name, as the file gives it
    size: tuple[float, float] | None = None  # the photo's width and height, as the file gives them
    normalised: bool = False  # coordinates are shares of the photo's sides
    sidecar: bool = True  # the file is named after its photo


def number(value: object) -> float:
    """A finite number. No coordinate has a thousands separator, so a comma is a decimal one."""
    try:
        result = float(str(value).replace(",", "."))
    except ValueError:
        result = math.nan
    if not math.isfinite(result):
        raise ValueError(f"'{value}' is not a number")
    return result


def class_name(value: object) -> str:
    name = "" if value is None else str(value)
    letters = "".join(name.split())
    if not letters or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in letters):
        raise ValueError(f"the class name {name!r} is empty or holds control characters")
    return name


def flag(value: object) -> bool:
    text = str(value or "").strip().lower()
    if text not in ("", "0", "0.0", "false", "no", "unspecified", "1", "1.0", "true", "yes"):
        raise ValueError(f"'{value}' is neither 0 nor 1")
    return text in ("1", "1.0", "true", "yes")


def stated_size(width: object, height: object) -> tuple[float, float] | None:
    """None where the size is absent or 0×0, as labelling tools sometimes leave it."""
    try:
        size = number(width), number(height)
    except ValueError:
        return None
    return size if min(size) > 0 else None


def bounds(coordinates: Sequence[float]) -> tuple[float, float, float, float]:
    """The box round a flat list of x, y points."""
    xs, ys = coordinates[0::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)
