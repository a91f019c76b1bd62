"""Ballast, sleepers and rail."""

import cv2
import numpy as np

from railfast.data.sample.canvas import Canvas, mottle, rectangle

RUST = np.array([128, 72, 42])
STONES = np.array([(150, 148, 145), (120, 120, 126), (158, 140, 122), (172, 166, 156)])
FAR = 1500  # millimetres; beyond any view


def draw_ballast(canvas: Canvas, rng: np.random.Generator) -> None:
    """Angular stones, each a tilted face with its own colour, heaped in the order drawn."""
    side, radius = canvas.side, rng.uniform(22, 30) * canvas.pixels_per_mm
    count = int(1.1 * (side / radius) ** 2)
    centres = rng.uniform(0, side, (count, 2)).astype(np.float32)
    angles = (np.arange(6) + rng.uniform(0, 0.8, (count, 6)) + rng.random((count, 1))) * np.pi / 3
    reach = radius * rng.uniform(0.6, 1.25, (count, 1)) * rng.uniform(0.7, 1.15, (count, 6))
    outlines = centres[:, None] + np.stack([np.cos(angles), np.sin(angles)], 2) * reach[..., None]

    stone = np.zeros((side, side), np.int32)
    for index, outline in enumerate(outlines.astype(np.int32)[1:], 1):
        cv2.fillConvexPoly(stone, outline, (index,))

    colours = STONES[rng.integers(len(STONES))] * rng.normal(1, 0.16, (count, 1))
    colours += rng.random((count, 1)) ** 4 * (RUST - colours) * 0.7
    colours[0] = (45, 40, 36)  # the gaps between stones
    tilts = rng.normal(0, 0.45 / canvas.pixels_per_mm, (count, 2))
    levels = np.linspace(5, 72, count) - (tilts * centres).sum(1)
    faces = np.column_stack([tilts, levels]).astype(np.float32).take(stone, 0)
    across = np.arange(side, dtype=np.float32)
    heights = faces[..., 0] * across + faces[..., 1] * across[:, None] + faces[..., 2]
    canvas.colour[:] = colours.clip(0, 255).astype(np.uint8).take(stone, 0)
    canvas.height[:] = heights.clip(0, 92) * (stone > 0)


def draw_sleeper(canvas: Canvas, along: float, concrete: np.ndarray) -> None:
    canvas.fill(rectangle(-FAR, along - 142, FAR, along + 142), concrete * 0.9, 86)
    canvas.fill(rectangle(-FAR, along - 126, FAR, along + 126), concrete, 98)
    for side in (-1, 1):  # the shoulders that hold the guide plates
        canvas.fill(rectangle(side * 222, along - 112, side * 285, along + 112), concrete, 114)
    canvas.fill(rectangle(-80, along - 92, 80, along + 92), np.array([38, 38, 40]), 104)


def draw_rail(canvas: Canvas, rng: np.random.Generator) -> None:
    steel = np.array([88, 80, 76])
    flank = steel + rng.uniform(0.3, 1) * (RUST - steel)
    polish = np.array([196, 200, 208]) * rng.uniform(0.75, 1.15)
    band = rng.uniform(-6, 6)
    for left, right, colour, height in (
        (-75, 75, flank, 118),
        (-52, 52, flank * 0.9, 125),
        (-37, 37, flank * 0.75, 232),
        (-31, 31, (flank + polish) / 2, 246),
        (band - 20, band + 20, polish, 250),
    ):
        canvas.fill(rectangle(left, -FAR, right, FAR), colour, height)


def stain(colour: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Patches of rust dust over everything."""
    side = len(colour)
    cover = (mottle(rng, side, 7) + 0.5 * mottle(rng, side, 40)) * 0.12 + rng.uniform(-0.1, 0.15)
    cover = cover.clip(0, 0.45)
    rust = cv2.merge([np.full((side, side), value, np.uint8) for value in RUST])
    return cv2.blendLinear(colour, rust, 1 - cover, cover)
