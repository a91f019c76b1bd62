"""COCO: one JSON file for many photos."""

from collections import Counter
from pathlib import PurePosixPath
from typing import Any

from railfast.data.annotations import Box, Dataset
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


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def _by_id(document: dict[str, Any], section: str) -> dict[int | str, dict[str, Any]]:
    entries = document[section]
    repeated = [
        key for key, count in Counter(plain_id(e["id"]) for e in entries).items() if count > 1
    ]
    if repeated:
        raise ValueError(f"two {section} have the id {repeated[0]}. Give each its own")
    return {plain_id(entry["id"]): entry for entry in entries}


def plain_id(value: object) -> int | str:
    """1, 1.0 and "1" are one id."""
    text = str(value).strip().removesuffix(".0")
    return int(text) if text.isdecimal() else text


def _corners(annotation: dict[str, Any]) -> tuple[float, float, float, float]:
    if annotation.get("bbox"):
        if not isinstance(annotation["bbox"], list) or len(annotation["bbox"]) != 4:
            raise ValueError("its bbox is not [x, y, width, height]")
        x, y, width, height = map(number, annotation["bbox"])
        return x, y, x + width, y + height
    polygons = annotation.get("segmentation")
    if not polygons or not isinstance(polygons, list):
        raise ValueError("it has neither a bbox nor a polygon")
    return bounds([number(value) for polygon in polygons for value in polygon])


def parse(
    document: dict[str, Any], origin: PurePosixPath, problems: Problems
) -> tuple[list[Labels], list[str]]:
    """Each photo's labels, and the classes that the file declares."""
    categories = _by_id(document, "categories")
    photos = {
        key: Labels(
            origin,
            [],
            str(image["file_name"]),
            stated_size(image.get("width"), image.get("height")),
            sidecar=False,
        )
        for key, image in _by_id(document, "images").items()
    }
    used = set()
    for position, annotation in enumerate(document["annotations"], 1):
        name = f"annotation {annotation.get('id', f'number {position}')}"
        try:
            image, category = (
                plain_id(annotation.get("image_id")),
                plain_id(annotation.get("category_id")),
            )
            if image not in photos:
                raise ValueError(f"no image has the id {image}")
            if category not in categories:
                raise ValueError(f"no category has the id {category}")
            marks = flag(annotation.get("difficult")), flag(annotation.get("iscrowd"))
            box = Box(class_name(categories[category]["name"]), *_corners(annotation), *marks)
            photos[image].shapes.append(Shape(box, name=name))
            used.add(category)
        except (ValueError, TypeError) as error:
            problems.error(str(origin), "bad-label", f"cannot read {name}: {error}.")

    # Exporters add a parent or background category that nothing is labelled with.
    parents = {category.get("supercategory") for category in categories.values()}
    declared = [
        class_name(categories[key]["name"])
        for key in sorted(categories, key=lambda key: (isinstance(key, str), key))
        if key in used or (key != 0 and categories[key]["name"] not in parents)
    ]
    return list(photos.values()), declared


def as_document(dataset: Dataset) -> dict[str, Any]:
    boxes = [(index, box) for index, photo in enumerate(dataset.photos, 1) for box in photo.boxes]
    return {
        "info": {},
        "images": [
            {"id": index, "file_name": photo.file, "width": photo.width, "height": photo.height}
            for index, photo in enumerate(dataset.photos, 1)
        ],
        "categories": [{"id": i, "name": name} for i, name in enumerate(dataset.classes, 1)],
        "annotations": [
            {
                "id": index,
                "image_id": image,
                "category_id": dataset.classes.index(box.label) + 1,
                "bbox": [box.x1, box.y1, box.x2 - box.x1, box.y2 - box.y1],
                "area": (box.x2 - box.x1) * (box.y2 - box.y1),
                "iscrowd": int(box.crowd),
                **({"difficult": 1} if box.difficult else {}),
            }
            for index, (image, box) in enumerate(boxes, 1)
        ],
    }
