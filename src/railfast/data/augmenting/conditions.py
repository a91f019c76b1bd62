"""Simulated bad conditions for test photos. They share no code with training's augmentation."""

from collections.abc import Callable

import cv2
import numpy as np

STRENGTHS = (1, 2, 3)  # each twice as strong as the one before

Condition = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]


def _smeared(pixels: np.ndarray, length: float, degrees: float) -> np.ndarray:
    """The mean along a line, of any length in pixels, at `degrees` from the vertical."""
    reach = int(length / 2) + 1
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    along, across = np.abs(x * sin + y * cos), np.abs(x * cos - y * sin)
    kernel = (length / 2 + 0.5 - along).clip(0, 1) * (1 - across).clip(0)
    return cv2.filter2D(pixels, -1, kernel / kernel.sum())


def _rain(pixels: np.ndarray, amount: int, rng: np.random.Generator) -> np.ndarray:
    length = max(pixels.shape) / 14
    drops = (rng.random(pixels.shape[:2]) < 0.05 * amount / length).astype(np.float32)
    streaks = _smeared(drops, length, rng.uniform(-20, 20)) * length
    veil = (0.06 * amount + 0.6 * streaks).clip(0, 0.9)[..., None]
    return pixels + (205 - pixels) * veil


def _noise(pixels: np.ndarray, amount: float, rng: np.random.Generator) -> np.ndarray:
    return pixels + 8 * amount * rng.standard_normal(pixels.shape, np.float32)


CONDITIONS: dict[str, Condition] = {
    "rain": _rain,
    "darkness": lambda pixels, amount, rng: _noise(pixels * (0.4 / amount), 0.25, rng),
    "blur": lambda pixels, amount, rng: _smeared(
        pixels, 1 + max(pixels.shape) * amount / 64, rng.uniform(-90, 90)
    ),
    "noise": _noise,
}
WORSENED = {f"{name}-{strength}": (name, strength) for name in CONDITIONS for strength in STRENGTHS}


def worsened(pixels: np.ndarray, condition: str, strength: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    changed = CONDITIONS[condition](pixels.astype(np.float32), 2 ** (strength - 1), rng)
    return changed.round().clip(0, 255).astype(np.uint8)
