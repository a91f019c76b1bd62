"""Frames from a photo, folder, glob, video or array, going on past those that cannot be read."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

import cv2
import numpy as np

from railfast.data.images import Header, ImageError, Resized, fitted, read_image
from railfast.data.ingest.layout import UNSUPPORTED_PHOTOS, is_image
from railfast.data.ingest.source import list_files
from railfast.errors import RailfastError
from railfast.parallel import map_threads

VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".m4v", ".webm", ".mpg", ".mts")
MISCOUNTED_FRAMES = 2  # a container's count of frames is an estimate

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # a damaged video is reported by us


class Frame(NamedTuple):
    place: dict[str, Any]  # `file`; in a video also `frame` and `time`, in seconds
    photo: Resized | None
    whole: Callable[[], np.ndarray] | None = None  # gives its pixels at full size
    header: Header | None = None
    problem: str = ""


class Source(NamedTuple):
    frames: Callable[[int | None], Iterator[Frame]]  # given the longer side wanted, if not all
    length: int
    rate: float | None = None  # a video's frames per second

    @staticmethod
    def of(given: str | os.PathLike[str] | np.ndarray | IO[bytes]) -> Source:
        if isinstance(given, np.ndarray):
            return _array(given)
        if not isinstance(given, str | os.PathLike):
            return _photos({"": given})
        path = Path(given).expanduser()
        if path.is_file():
            return (
                _video(path)
                if path.suffix.lower() in VIDEO_SUFFIXES
                else _photos({path.name: path})
            )
        return _photos(_listed(path))


def _natural_order(file: PurePosixPath) -> list[Any]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split("([0-9]+)", str(file)))]


def _listed(path: Path) -> dict[str, Path]:
    """By their names from the folder, or from the part of a glob before its first wildcard."""
    if path.is_dir():
        root, files = path, list_files(path)
    elif glob.has_magic(str(path)):
        root = next(parent for parent in path.parents if not glob.has_magic(str(parent)))
        matches = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
        files = [PurePosixPath(Path(match).as_posix()) for match in matches]
    else:
        raise RailfastError(f"{path} does not exist. Give a photo, a folder, a glob or a video.")
    # What cannot be assessed is listed so that it fails aloud: silence would read as healthy track.
    others = (*UNSUPPORTED_PHOTOS, *VIDEO_SUFFIXES)
    photos = [file for file in files if is_image(file) or file.suffix.lower() in others]
    if not photos:
        raise RailfastError(f"{path} has no JPEG, PNG, BMP, TIFF or WebP photos.")
    return {str(file): root / file for file in sorted(photos, key=_natural_order)}


def _photos(files: Mapping[str, Any]) -> Source:
    def read(size: int | None, name: str) -> Frame:
        if name.lower().endswith(VIDEO_SUFFIXES):
            return Frame(
                {"file": name}, None, problem="is a video. Give it as a source of its own."
            )
        try:
            pixels, header = read_image(files[name], size)
        except ImageError as error:
            return Frame({"file": name}, None, problem=error.cause)
        photo = Resized(pixels, (header.width, header.height))
        return Frame({"file": name}, photo, lambda: read_image(files[name], None)[0], header)

    def frames(size: int | None) -> Iterator[Frame]:
        if size and len(files) > 1:
            return map_threads(partial(read, size), files)
        return map(partial(read, size), files)  # at full size, one photo at a time is plenty

    return Source(frames, len(files))


def _in_memory(place: dict[str, Any], pixels: np.ndarray, size: int | None) -> Frame:
    return Frame(place, fitted(pixels, size or max(pixels.shape[:2])), lambda: pixels)


def _array(pixels: np.ndarray) -> Source:
    if (
        pixels.dtype != np.uint8
        or pixels.shape[2:] not in ((), (3,))
        or pixels.ndim < 2
        or not pixels.size
    ):
        raise RailfastError(
            f"An array must be uint8, of shape (height, width, 3) in RGB or (height, width). "
            f"This one is {pixels.dtype}, of shape {pixels.shape}."
        )
    pixels = np.dstack([pixels] * 3) if pixels.ndim == 2 else np.ascontiguousarray(pixels)
    return Source(lambda size: iter([_in_memory({"file": ""}, pixels, size)]), 1)


def _video(path: Path) -> Source:
    capture = cv2.VideoCapture(str(path.resolve()))
    count, rate = int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), capture.get(cv2.CAP_PROP_FPS)
    if not capture.isOpened() or not rate > 0:
        raise RailfastError(
            f"{path} cannot be read as a video. Copy it again, or convert it to MP4."
        )

    def frames(size: int | None) -> Iterator[Frame]:
        number, seconds = 0, 0.0
        while (decoded := capture.read())[0]:
            seconds = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            place = {"file": path.name, "frame": number, "time": round(seconds, 3)}
            yield _in_memory(place, cv2.cvtColor(decoded[1], cv2.COLOR_BGR2RGB), size)
            number += 1
        capture.release()
        if not number or max(number, seconds * rate + 1) < count - MISCOUNTED_FRAMES:
            place = {"file": path.name, "frame": number, "time": round(number / rate, 3)}
            yield Frame(place, None, problem=f"cannot be read past frame {number} of {count}.")

    return Source(frames, max(0, count), rate)
