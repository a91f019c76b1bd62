"""Writes a dataset in another label format."""

import json
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Literal

import yaml

from railfast.data.annotations import Dataset, Photo, save_dataset
from railfast.data.formats import coco, voc, yolo
from railfast.data.ingest.layout import folded, is_role_folder, split_among
from railfast.parallel import map_threads
from railfast.storage import write_text

Format = Literal["coco", "yolo", "voc"]


def copy_photos(dataset: Dataset, targets: list[Path]) -> None:
    """Byte for byte, so that pixels and EXIF data stay as they are."""

    def copy(pair: tuple[Photo, Path]) -> None:
        pair[1].parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(dataset.path(pair[0]), pair[1])

    list(map_threads(copy, zip(dataset.photos, targets, strict=True)))


def _sidecar_names(dataset: Dataset) -> list[PurePosixPath]:
    """Paths that carry each photo's split, and whose stems are distinct enough to name a label."""
    names = []
    for photo in dataset.photos:
        file = PurePosixPath(photo.file)
        folders = [part for part in file.parent.parts if not is_role_folder(part)]
        if photo.given_split and split_among(folders) != photo.given_split:
            folders.append(photo.given_split)
        names.append(PurePosixPath(*folders, file.name))
    seen: Counter[str] = Counter()
    for position, name in enumerate(names):
        while seen[stem := folded(str(names[position].with_suffix("")))]:
            seen[stem] += 1
            names[position] = name.with_stem(f"{name.stem}~{position}-{seen[stem]}")
        seen[stem] += 1
    return names


def _write_lists(dataset: Dataset, entries: list[str], folder: Path) -> None:
    for split in {photo.given_split for photo in dataset.photos} - {None}:
        chosen = (e for e, p in zip(entries, dataset.photos, strict=True) if p.given_split == split)
        write_text(folder / f"{split}.txt", "".join(f"{entry}\n" for entry in chosen))


def _write_coco(dataset: Dataset, out: Path) -> None:
    files = [photo.file for photo in dataset.photos]
    copy_photos(dataset, [out / file for file in files])
    write_text(out / "annotations.json", json.dumps(coco.as_document(dataset)))
    _write_lists(dataset, files, out)


def _write_voc(dataset: Dataset, out: Path) -> None:
    names = _sidecar_names(dataset)
    copy_photos(dataset, [out / "JPEGImages" / name for name in names])
    for photo, name in zip(dataset.photos, names, strict=True):
        text = voc.format_photo(replace(photo, file=str(name)))
        write_text(out / "Annotations" / name.with_suffix(".xml"), text)
    _write_lists(dataset, [str(name.with_suffix("")) for name in names], out / "ImageSets" / "Main")
    write_text(out / "classes.txt", "".join(f"{name}\n" for name in dataset.classes))


def _write_yolo(dataset: Dataset, out: Path) -> None:
    names = _sidecar_names(dataset)
    copy_photos(dataset, [out / "images" / name for name in names])
    for photo, name in zip(dataset.photos, names, strict=True):
        single = replace(photo, boxes=tuple(box for box in photo.boxes if not box.crowd))
        text = yolo.format_photo(single, dataset.classes)
        write_text(out / "labels" / name.with_suffix(".txt"), text)
    _write_lists(dataset, [f"./images/{name}" for name in names], out)
    lists = {p.given_split: f"{p.given_split}.txt" for p in dataset.photos if p.given_split}
    settings = {**(lists or {"train": "images"}), "names": dict(enumerate(dataset.classes))}
    write_text(out / "data.yaml", yaml.safe_dump(settings, allow_unicode=True))


def convert(dataset: Dataset, target: Format, out: Path) -> list[str]:
    """Write photos and labels to `out`, and say what the format could not hold."""
    {"coco": _write_coco, "voc": _write_voc, "yolo": _write_yolo}[target](dataset, out)
    if dataset.synthetic:  # no label format has a place for this mark
        save_dataset(dataset.with_photos(()), out)
    boxes = [box for photo in dataset.photos for box in photo.boxes]
    crowds, difficult = sum(box.crowd for box in boxes), sum(box.difficult for box in boxes)
    losses = {
        "coco": [],
        "voc": [(crowds, "crowd regions are written as difficult boxes")],
        "yolo": [(crowds, "crowd regions are left out"), (difficult, "boxes lose `difficult`")],
    }
    return [
        f"{count} {loss}: {target} has no such mark." for count, loss in losses[target] if count
    ]
