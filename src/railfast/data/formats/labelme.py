"""LabelMe: a JSON file per photo, of rectangles, polygons and circles."""

import math
from pathlib import PurePosixPath
from typing import Any

from railfast.data.annotations import Box
from railfast.data.formats.parsed import (
    Labels,
    Shape,
    bounds,
    class_name,
    flag,
    number,
    stated_size,
)
from railfast.data.ingest.problems import Problems

WITH_AREA = ("rectangle", "polygon", "circle", "rotation", "oriented_rectangle", "mask")
WITHOUT_AREA = ("point", "points", "line", "linestrip")


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def _parse_shape(shape: dict[str, Any], kind: str) -> Box:
    if kind not in WITH_AREA:
        raise ValueError(f"its shape_type '{kind}' is not one of {', '.join(WITH_AREA)}")
    if len(shape.get("points") or ()) < 2:
        raise ValueError("it needs at least two points")
    points = [number(value) for x, y in shape["points"] for value in (x, y)]
    if kind == "circle":
        x, y, radius = *points[:2], math.dist(points[:2], points[2:])
        points = [x - radius, y - radius, x + radius, y + radius]
    difficult = shape.get("difficult") or (shape.get("flags") or {}).get("difficult")
    return Box(class_name(shape.get("label")), *bounds(points), difficult=flag(difficult))


def parse(document: dict[str, Any], origin: PurePosixPath, problems: Problems) -> Labels:
    shapes = []
    for position, shape in enumerate(document["shapes"], 1):
        name, kind = f"shape {position}", (shape.get("shape_type") or "polygon").strip().lower()
        if kind in WITHOUT_AREA:
            message = f"{name} is a {kind}, which has no area. It is left out."
            problems.warn(str(origin), "degenerate-box", message)
            continue
        try:
            shapes.append(Shape(_parse_shape(shape, kind), name=name))
        except (ValueError, TypeError) as error:
            problems.error(str(origin), "bad-label", f"cannot read {name}: {error}.")
    size = stated_size(document.get("imageWidth"), document.get("imageHeight"))
    return Labels(origin, shapes, str(document.get("imagePath") or ""), size)
