"""Any tool's detections: a list as `railfast predict` writes it, or COCO results."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from railfast.data.annotations import Dataset
from railfast.data.detections import Detections
from railfast.data.formats import coco
from railfast.data.ingest.layout import PhotoIndex, folded
from railfast.data.ingest.source import list_files
from railfast.errors import RailfastError, nearest


class _Scored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
    score: float


class _Row(_Scored):
    file: str
    label: str
    box: tuple[float, float, float, float]


class _CocoRow(_Scored):
    image_id: Annotated[int | str, BeforeValidator(coco.plain_id)]
    category_id: Annotated[int | str, BeforeValidator(coco.plain_id)]
    bbox: tuple[float, float, float, float]
    file_name: str = ""


def _coco_documents(root: Path) -> dict[PurePosixPath, dict[str, Any]]:
    files = (file for file in list_files(root) if file.suffix.lower() == ".json")
    texts = {
        file: text for file in files if b'"annotations"' in (text := (root / file).read_bytes())
    }
    return {file: doc for file, text in texts.items() if coco.is_coco(doc := json.loads(text))}


def _from_coco(rows: Sequence[_CocoRow], path: Path, dataset: Dataset) -> list[_Row]:
    """Ids are those of the dataset's COCO file, or else of the one that `convert` would write."""
    own = _coco_documents(dataset.root)
    documents = own or {PurePosixPath(): coco.as_document(dataset)}
    index = PhotoIndex(PurePosixPath(photo.file) for photo in dataset.photos)
    # YOLO tools use a photo's stem as its id.
    by_stem = not own and all(index.named(str(key)) for key in {row.image_id for row in rows})

    def lookup(section: str, name_of: Callable[[PurePosixPath, Any], str]) -> Callable[[Any], str]:
        names: dict[Any, set[str]] = {}
        for file, document in documents.items():
            for entry in document[section]:
                names.setdefault(coco.plain_id(entry["id"]), set()).add(name_of(file, entry))

        def name(key: Any) -> str:
            if len(names.get(key, ())) != 1:
                raise RailfastError(
                    f"{path}: the dataset has {len(names.get(key, ()))} {section} with the id "
                    f"{key}. Give the folder of the one COCO file that these results are for; "
                    "without such a file, ids count from 1."
                )
            return next(iter(names[key]))

        return name

    photo = lookup("images", lambda file, image: str(file.parent / str(image["file_name"])))
    label = lookup("categories", lambda _, category: str(category["name"]))
    return [
        _Row(
            file=row.file_name or (str(row.image_id) if by_stem else photo(row.image_id)),
            label=label(row.category_id),
            score=row.score,
            box=(x, y, x + width, y + height),
        )
        for row in rows
        for x, y, width, height in [row.bbox]
    ]


def _read_rows(path: Path, dataset: Dataset) -> list[_Row]:
    try:
        entries = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise RailfastError(f"{path} cannot be read as JSON: {error}.") from None
    try:
        match entries:
            case [{"image_id": _}, *_]:
                results = TypeAdapter(list[_CocoRow]).validate_python(entries)
                return _from_coco(results, path, dataset)
        return TypeAdapter(list[_Row]).validate_python(entries)
    except ValidationError as error:
        first = error.errors()[0]
        raise RailfastError(
            f"{path} must be COCO results, or a list of {{file, label, score, box: "
            f"[x1, y1, x2, y2]}}. At {list(first['loc'])}: {first['msg']}."
        ) from None


def read_detections(path: Path, dataset: Dataset) -> list[Detections]:
    """One entry per photo of the dataset."""
    labels = {folded(name): index for index, name in enumerate(dataset.classes)}
    named = cache(PhotoIndex(PurePosixPath(photo.file) for photo in dataset.photos).named)
    by_photo: dict[str, list[_Row]] = {photo.file: [] for photo in dataset.photos}
    for row in _read_rows(path, dataset):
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
    return [
        Detections(
            np.array([row.box for row in own]).reshape(-1, 4),
            np.array([row.score for row in own]),
            np.array([labels[folded(row.label)] for row in own], int),
        )
        for own in by_photo.values()
    ]
