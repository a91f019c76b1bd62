"""Detections for a photo or a folder, going on past photos that cannot be read."""

from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from railfast.data.detections import as_rows
from railfast.data.images import ImageError, Resized
from railfast.data.layout import UNSUPPORTED_PHOTOS, is_image
from railfast.data.source import list_files
from railfast.errors import RailfastError
from railfast.inference.predictor import Predictor
from railfast.parallel import map_threads


def photos_in(source: Path) -> dict[str, Path]:
    """Paths, by their names relative to `source`."""
    if source.is_file():
        return {source.name: source}
    if not source.is_dir():
        raise RailfastError(f"{source} does not exist. Give a photo or a folder of photos.")
    # Unsupported ones are listed so that they fail aloud: silence would read as healthy track.
    files = [f for f in list_files(source) if is_image(f) or f.suffix.lower() in UNSUPPORTED_PHOTOS]
    if not files:
        raise RailfastError(f"{source} has no JPEG, PNG, BMP, TIFF or WebP photos.")
    return {str(file): source / file for file in files}


def detect_in(
    predictor: Predictor, photos: Mapping[str, Path], confidence: float
) -> tuple[list[dict[str, Any]], list[str]]:
    """A row per detection, and a message per unreadable photo."""
    failures: list[str] = []
    waiting: deque[str] = deque()

    def read(path: Path) -> Resized | ImageError:
        try:
            return predictor.read(path)
        except ImageError as error:
            return error

    def readable() -> Iterator[Resized]:
        for name, photo in zip(photos, map_threads(read, photos.values()), strict=True):
            if isinstance(photo, ImageError):
                failures.append(str(photo))
            else:
                waiting.append(name)
                yield photo

    rows = []
    for found in predictor.detect(readable(), confidence):
        rows += as_rows(waiting.popleft(), found, predictor.classes)
    return rows, failures
