"""Random changes to training photos: mosaic and geometry, then Albumentations for appearance."""

from collections.abc import Sequence
from typing import NamedTuple

import albumentations as A
import cv2
import numpy as np

from railfast.data.images import PAD_GREY
from railfast.recipe import Augmentation

HIDDEN = -1  # the label of a region to paint out


class Example(NamedTuple):
    pixels: np.ndarray  # (H, W, 3), RGB
    boxes: np.ndarray  # (N, 4), xyxy in these pixels
    labels: np.ndarray  # (N,)


def _moved_boxes(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    corners = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2) @ matrix[:, :2].T + matrix[:, 2]
    return np.concatenate([corners.min(1), corners.max(1)], 1)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)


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


def _hide_cut_objects(example: Example, min_visible: float) -> Example:
    """Paint out objects that the frame cuts too far.

    Kept, a cut clip would look like a broken one; merely unlabelled, it would be taught as ballast.
    """
    pixels, whole, labels = example
    boxes = whole.clip(0, len(pixels))
    kept = (_areas(boxes) >= min_visible * _areas(whole)) & (labels != HIDDEN)
    hidden = ~kept & (_areas(boxes) > 0)
    if hidden.any():
        mask = np.zeros(pixels.shape[:2], np.uint8)
        for chosen, value in ((hidden, 1), (kept, 0)):
            for x1, y1, x2, y2 in boxes[chosen].round().astype(int):
                mask[y1:y2, x1:x2] = value
        pixels = cv2.copyTo(np.full_like(pixels, PAD_GREY), mask, pixels)
    return Example(pixels, boxes[kept], labels[kept])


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
                A.RandomRain(drop_length=streak, blur_value=1, p=settings.rain),
                A.RandomGamma((150, 220), p=settings.low_light),
                A.MotionBlur(
                    (3, max(3, size // 64) | 1), allow_shifted=False, p=settings.motion_blur
                ),
                A.GaussNoise((0.01, 0.05), p=settings.noise),
            ]
        )

    def __call__(self, tiles: Sequence[Example], rng: np.random.Generator) -> Example:
        source = _mosaic(tiles, self.size) if len(tiles) > 1 else tiles[0]
        shift = 0.5 if len(tiles) > 1 else self.settings.shift
        matrix = self._random_view(source.pixels.shape, shift, rng)
        # Boxes count from pixel corners, OpenCV from pixel centres.
        warp = np.column_stack([matrix[:, :2], matrix @ (0.5, 0.5, 1) - 0.5])
        pixels = cv2.warpAffine(source.pixels, warp, (self.size,) * 2, borderValue=(PAD_GREY,) * 3)
        moved = Example(pixels, _moved_boxes(source.boxes, matrix), source.labels)
        example = _hide_cut_objects(moved, self.settings.min_visible)

        self.appearance.set_random_seed(int(rng.integers(2**32)))
        return example._replace(pixels=self.appearance(image=example.pixels)["image"])

    def _random_view(
        self, shape: Sequence[int], shift: float, rng: np.random.Generator
    ) -> np.ndarray:
        """The 2×3 matrix of a random flip, turn, zoom and shift."""
        settings = self.settings
        turn, zoom, dx, dy = rng.uniform(-1, 1, 4)
        mirror = np.where(rng.random(2) < (settings.flip, settings.flip_vertical), -1, 1)
        linear = cv2.getRotationMatrix2D((0, 0), turn * settings.rotate, 1 + zoom * settings.scale)
        linear = linear[:, :2] * mirror
        centre = (0.5 + shift * np.array([dx, dy])) * self.size
        return np.column_stack([linear, centre - linear @ (shape[1] / 2, shape[0] / 2)])
