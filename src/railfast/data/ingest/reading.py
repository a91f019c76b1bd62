"""Reads a folder of labelled photos, in any supported layout, and lists what is wrong with it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from railfast.data.annotations import Box, Dataset, Photo
from railfast.data.formats.parsed import Labels
from railfast.data.images import Header, ImageError, read_thumbnail
from railfast.data.ingest.classes import merge_spellings
from railfast.data.ingest.label_files import LabelFiles
from railfast.data.ingest.layout import (
    UNSUPPORTED_PHOTOS,
    PhotoIndex,
    folded,
    is_image,
    split_among,
    split_of_labels,
)
from railfast.data.ingest.placing import ROUNDING, place_labels
from railfast.data.ingest.problems import Problems
from railfast.data.ingest.source import list_files
from railfast.errors import RailfastError
from railfast.parallel import map_threads
from railfast.storage import file_digest

OnThumbnail = Callable[[str, np.ndarray], None]


def read_dataset(root: Path, on_thumbnail: OnThumbnail | None = None) -> tuple[Dataset, Problems]:
    """Every photo is decoded once, to prove that it can be; `on_thumbnail` may use the pixels."""
    problems = Problems()
    files = list_files(root)
    images = [file for file in files if is_image(file)]
    for file in files:
        if file.suffix.lower() in UNSUPPORTED_PHOTOS:
            message = (
                "is in a format that railfast cannot read. It is left out: convert it to JPEG."
            )
            problems.warn(str(file), "unsupported-image", message)
    if not images:
        raise RailfastError(f"{root} has no JPEG, PNG, BMP, TIFF or WebP photos. Check the path.")

    index = PhotoIndex(images)
    found = LabelFiles(root, files, index, problems)
    paired = _pair(found.labels, index, problems)
    if not paired and not any(problem.fatal for problem in problems):
        raise RailfastError(
            f"{root} has {len(images)} photos, but no YOLO, VOC, COCO or LabelMe labels for them. "
            "Give the folder that holds both photos and labels."
        )
    unreadable_stems = {folded(file.stem) for file in found.unreadable}

    def probe(file: PurePosixPath) -> tuple[Header, str] | ImageError:
        try:
            pixels, header = read_thumbnail(root / file)
        except ImageError as error:
            return error
        if on_thumbnail:
            on_thumbnail(str(file), pixels)
        return header, file_digest(root / file)

    photos = []
    for file, probed in zip(images, map_threads(probe, images), strict=True):
        if isinstance(probed, ImageError):
            problems.error(str(file), "bad-image", probed.cause)
            continue
        header, digest = probed
        labels = paired.get(file, [])
        if not labels and folded(file.stem) not in unreadable_stems:
            message = "has no labels, so anything in it will be taught as background."
            problems.warn(str(file), "unlabelled", message)
        boxes = _agreed_boxes(labels, header, str(file), problems)
        split = _given_split(file, labels, found.listed_splits.get(file, set()), problems)
        photos.append(Photo(str(file), *header[:2], boxes, digest, header.taken, split))

    dataset = Dataset(root, (), tuple(photos), synthetic=found.synthetic)
    return merge_spellings(dataset, found.declared, found.class_order, problems), problems


def _pair(
    every: Sequence[Labels], index: PhotoIndex, problems: Problems
) -> dict[PurePosixPath, list[Labels]]:
    candidates = [(labels, *index.for_labels(labels)) for labels in every]
    labelled_beside = {
        (photos[0], labels.origin.suffix) for labels, photos, beside in candidates if beside
    }
    paired = defaultdict(list)
    for labels, photos, beside in candidates:
        if labels.sidecar and not beside:  # a namesake elsewhere may well be another photo
            split = split_of_labels(labels)
            photos = [
                photo
                for photo in photos
                if (photo, labels.origin.suffix) not in labelled_beside
                and (not split or split_among(photo.parent.parts) in (None, split))
            ]
        origin, subject = str(labels.origin), "it" if labels.sidecar else labels.image
        if not photos:
            message = f"no photo was found for {subject}; {len(labels.shapes)} boxes are left out."
            problems.warn(origin, "missing-photo", message)
        elif len(photos) > 1:
            message = f"{subject} fits both {photos[0]} and {photos[1]}. Rename or remove one."
            problems.error(origin, "ambiguous-photo", message)
        else:
            paired[photos[0]].append(labels)
    return paired


def same_boxes(first: Sequence[Box], second: Sequence[Box], tolerance: float = ROUNDING) -> bool:
    def covers(these: Sequence[Box], those: Sequence[Box]) -> bool:
        corners = np.array([box[1:5] for box in those]).reshape(-1, 4)
        names = np.array([folded(box.label) for box in those], object)
        return all(
            ((np.abs(corners - box[1:5]).max(1) <= tolerance) & (names == folded(box.label))).any()
            for box in these
        )

    return len(first) == len(second) and covers(first, second) and covers(second, first)


def _agreed_boxes(
    sources: Sequence[Labels], header: Header, photo: str, problems: Problems
) -> tuple[Box, ...]:
    """Datasets often come in two formats at once. That is fine as long as they agree."""
    if not sources:
        return ()
    first, *others = sorted(sources, key=lambda labels: labels.normalised)
    boxes = place_labels(first, header, photo, problems)
    for other in others:
        if not same_boxes(boxes, place_labels(other, header, photo, problems), 2 * ROUNDING):
            message = f"is labelled differently in {first.origin} and {other.origin}. Keep one."
            problems.error(photo, "conflicting-files", message)
    if not first.shapes:
        problems.warn(photo, "background", f"has no boxes in {first.origin}, so it is background.")
    return tuple(boxes)


def _given_split(
    file: PurePosixPath, sources: Sequence[Labels], listed: set[str], problems: Problems
) -> str | None:
    by_name = (split_among(file.parent.parts), *map(split_of_labels, sources))
    splits = listed or set(filter(None, by_name))
    if len(splits) > 1:
        message = f"is given as both {' and '.join(sorted(splits))} data."
        problems.warn(str(file), "leak", message)
    return next((split for split in ("test", "val", "train") if split in splits), None)
