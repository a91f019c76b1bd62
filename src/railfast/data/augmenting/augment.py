"""Random changes to training photos: mosaic and geometry, then Albumentations for appearance."""

from collections.abc import Sequence
from typing import NamedTuple

import albumentations as A
import cv2
import numpy as np

from railfast.data.images import PAD_GREY
from railfast.recipe import Augmentation

HIDDEN = -1  # the label of a region to paint out
VIEWS = 16  # tried for each example
MOSAIC_SHIFT = 0.5


class Example(NamedTuple):
    pixels: np.ndarray  # (H, W, 3), RGB
    boxes: np.ndarray  # (N, 4), xyxy in these pixels
    labels: np.ndarray  # (N,)


def _moved_boxes(boxes: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Boxes (N, 4) under each of the 2×3 matrices `views`, as (views, N, 4)."""
    linear, offset = views[:, :, :2].mT, views[:, None, :, 2]
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ linear + offset
    halves = (boxes[:, 2:] - boxes[:, :2]) / 2 @ np.abs(linear)
    return np.concatenate([centres - halves, centres + halves], -1)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).prod(-1)


def _mosaic(tiles: Sequence[Example], size: int) -> Example:
    """Four photos that meet at the centre of a canvas twice `size` across."""
    canvas = np.full((2 * size, 2 * size, 3), PAD_GREY, np.uint8)
    boxes = []
    for corner, tile in enumerate(tiles):
        height, width = tile.pixels.shape[:2]
        left, top = size - width * (corner % 2), size - height * (corner // 2)
        canvas[top : top + height, left : left + width] = tile.pixels
        boxes.append(tile.boxes + np.array([left, top, left, top]))
    return Example(canvas, np.concatenate(boxes), np.concatenate([t.labels for t in tiles]))


def _painted_out(pixels: np.ndarray, hidden: np.ndarray, spared: np.ndarray) -> np.ndarray:
    mask = np.zeros(pixels.shape[:2], np.uint8)
    for boxes, value in ((hidden, 1), (spared, 0)):
        for x1, y1, x2, y2 in boxes.round().astype(int):
            mask[y1:y2, x1:x2] = value
    return cv2.copyTo(np.full_like(pixels, PAD_GREY), mask, pixels)


class Augmenter:
    """Turns one photo, or four for a mosaic, into a square training example."""

    def __init__(self, settings: Augmentation, size: int) -> None:
        self.settings, self.size = settings, size
        streak = max(2, size // 32)
        self.appearance = A.Compose(
            [
                A.HueSaturationValue(
                    10 * settings.colour, 60 * settings.colour, 0, p=0.5 * (settings.colour > 0)
                ),
                A.RandomBrightnessContrast(
                    settings.brightness, settings.contrast, brightness_by_max=False, p=0.8
                ),
                A.RandomRain(
                    drop_length=streak, blur_value=1, brightness_coefficient=0.9, p=settings.rain
                ),
                A.MultiplicativeNoise((0.35, 0.6), p=settings.low_light),
                A.MotionBlur(
                    (3, max(3, size // 64) | 1), allow_shifted=False, p=settings.motion_blur
                ),
                A.GaussNoise((0.01, 0.05), p=settings.noise),
            ]
        )

    def __call__(self, tiles: Sequence[Example], rng: np.random.Generator) -> Example:
        source = _mosaic(tiles, self.size) if len(tiles) > 1 else tiles[0]
        shift = MOSAIC_SHIFT if len(tiles) > 1 else self.settings.shift
        example = self._framed(source, self._random_views(source.pixels.shape, shift, rng))
        self.appearance.set_random_seed(int(rng.integers(2**32)))
        return example._replace(pixels=self.appearance(image=example.pixels)["image"])

    def _framed(self, source: Example, views: np.ndarray) -> Example:
        """The view that spoils the fewest objects, with any that it does spoil painted out.

        Labelled, a cut clip looks like a broken one; unlabelled, it is taught as ballast.
        """
        whole = _moved_boxes(source.boxes, views)
        boxes = whole.clip(0, self.size)
        visible = _areas(boxes) / np.maximum(_areas(whole), 1e-9)
        usable = (visible >= self.settings.min_visible) & (source.labels != HIDDEN)
        spoilt = (visible > 0) & ~usable
        best = np.argmin(spoilt.sum(1) / np.maximum(1, (visible > 0).sum(1)) + ~usable.any(1))

        # Boxes count from pixel corners, OpenCV from pixel centres.
        warp = np.column_stack([views[best, :, :2], views[best] @ (0.5, 0.5, 1) - 0.5])
        pixels = cv2.warpAffine(source.pixels, warp, (self.size,) * 2, borderValue=(PAD_GREY,) * 3)
        kept = boxes[best, usable[best]]
        if spoilt[best].any():
            pixels = _painted_out(pixels, boxes[best, spoilt[best]], kept)
        return Example(pixels, kept, source.labels[usable[best]])

    def _random_views(
        self, shape: Sequence[int], shift: float, rng: np.random.Generator
    ) -> np.ndarray:
        """2×3 matrices with one random flip and turn. Each has its own shift, and zooms in less."""
        settings = self.settings
        turn, zoom = rng.uniform(-1, 1, 2) * (settings.rotate, settings.scale)
        mirror = np.where(rng.random(2) < (settings.flip, settings.flip_vertical), -1, 1)
        zooms = 1 + np.linspace(zoom, min(zoom, 0), VIEWS)
        views = cv2.getRotationMatrix2D((0, 0), turn, 1) * (*mirror, 1) * zooms[:, None, None]
        centres = (0.5 + rng.uniform(-shift, shift, (VIEWS, 2))) * self.size
        views[:, :, 2] = centres - views[:, :, :2] @ (shape[1] / 2, shape[0] / 2)
        return views
