"""Decoding photos: upright, RGB, and no larger than the job needs."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from railfast.errors import RailfastError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
MAX_PIXELS = 150_000_000
THUMBNAIL_PIXELS = 288 * 288
PAD_GREY = 114


class ImageError(RailfastError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class Header(NamedTuple):
    width: int  # upright
    height: int
    orientation: int  # EXIF; 1 is upright as stored
    taken: float | None
    position: tuple[float, float] | None = None  # latitude and longitude


class Resized(NamedTuple):
    pixels: np.ndarray  # RGB, with the longer side at the model's size
    full: tuple[int, int]  # the photo's own width and height


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = f"has more than {MAX_PIXELS:,} pixels. Scale it down or cut it into parts."
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ImageError(path, too_large)
            yield image
    except Image.DecompressionBombError as error:
        raise ImageError(path, too_large) from error
    except Image.UnidentifiedImageError as error:
        cause = "is not a JPEG, PNG, BMP, TIFF or WebP image. Replace or remove it."
        raise ImageError(path, cause) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise ImageError(path, f"cannot be read ({error}). Replace or remove it.") from error


# Pillow warns from 89 million pixels; MAX_PIXELS is the limit here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def _capture_time(exif: Image.Exif) -> float | None:
    stamp = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
    try:
        return datetime.strptime(str(stamp), "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None


def _position(exif: Image.Exif) -> tuple[float, float] | None:
    tags = exif.get_ifd(ExifTags.IFD.GPSInfo)
    try:
        latitude, longitude = (
            (-1 if str(tags[side]).upper()[:1] in ("S", "W") else 1)
            * sum(float(part) / 60**i for i, part in enumerate(tags[side + 1]))
            for side in (ExifTags.GPS.GPSLatitudeRef, ExifTags.GPS.GPSLongitudeRef)
        )
    except KeyError, TypeError, ValueError, ZeroDivisionError:
        return None
    # A camera without a fix writes zeros, or 0/0.
    known = abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude)
    return (round(latitude, 7), round(longitude, 7)) if known else None


def _header(image: Image.Image) -> Header:
    exif = image.getexif()
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    # Pillow already reports a TIFF's upright size.
    turned = orientation in (5, 6, 7, 8) and image.format != "TIFF"
    width, height = image.size[::-1] if turned else image.size
    return Header(width, height, orientation, _capture_time(exif), _position(exif))


def fitted_size(width: int, height: int, longest: int) -> tuple[int, int]:
    scale = longest / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def read_image(path: Path, longest: int | None) -> tuple[np.ndarray, Header]:
    """Upright RGB pixels with the longer side at `longest`, if given, and the photo's facts."""
    return _decode(path, lambda _: longest)


def read_thumbnail(path: Path) -> tuple[np.ndarray, Header]:
    """About THUMBNAIL_PIXELS pixels whatever the shape, so that a long strip keeps its detail."""
    return _decode(path, lambda aspect: round((THUMBNAIL_PIXELS * min(aspect, 100)) ** 0.5))


def _from_deep_grey(values: np.ndarray) -> np.ndarray:
    """Pillow would clip these, not scale them. Cameras often fill only 10 or 12 of the 16 bits."""
    bits = next((bits for bits in (8, 10, 12) if values.max() < 2**bits), 16)
    return cv2.cvtColor((values >> (bits - 8)).clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)


def _decode(path: Path, longest_for: Callable[[float], int | None]) -> tuple[np.ndarray, Header]:
    with _opened(path) as image:
        header, longest = _header(image), longest_for(max(image.size) / min(image.size))
        longest = longest or max(image.size)
        image.draft("RGB", fitted_size(*image.size, longest))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):
            pixels = _from_deep_grey(np.asarray(image))
        else:
            pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    return resize(pixels, fitted_size(header.width, header.height, longest)), header


def resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if pixels.shape[1::-1] == size:
        return pixels
    method = cv2.INTER_AREA if max(pixels.shape[:2]) > max(size) else cv2.INTER_LINEAR
    return cv2.resize(pixels, size, interpolation=method)


def fitted(pixels: np.ndarray, longest: int) -> Resized:
    full = pixels.shape[1], pixels.shape[0]
    return Resized(resize(pixels, fitted_size(*full, longest)), full)


def pad_to_square(pixels: np.ndarray) -> np.ndarray:
    """Pad on the right or at the bottom, so that coordinates stay as they are."""
    height, width = pixels.shape[:2]
    side = max(height, width)
    return cv2.copyMakeBorder(
        pixels, 0, side - height, 0, side - width, cv2.BORDER_CONSTANT, value=(PAD_GREY,) * 3
    )


def write_jpeg(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "JPEG", quality=92)
