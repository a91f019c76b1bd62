"""One photo of the sample: a camera, a stretch of track, four fasteners and the weather."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from railfast.data.annotations import Box, Dataset, Photo
from railfast.data.images import write_jpeg
from railfast.data.sample.canvas import Canvas, mottle
from railfast.data.sample.fastener import SEAT, STATES, Finish, clip_pieces, draw_fastener, place
from railfast.data.sample.track import RUST, draw_ballast, draw_rail, draw_sleeper, stain
from railfast.parallel import map_threads
from railfast.storage import file_digest

SIDE = 384
STATE_SHARES = (0.36, 0.16, 0.16, 0.16, 0.16)
CLIP_COLOURS = np.array([(44, 44, 48), (70, 52, 42), (140, 40, 34), (36, 66, 120), (38, 84, 60)])
PLATE_COLOURS = np.array([(205, 198, 176), (150, 150, 150), (210, 170, 80), (126, 118, 108)])


def _aim_camera(rng: np.random.Generator, seats: list[tuple[int, float]]) -> Canvas:
    """A random view that holds every fastener whole."""
    corners = np.concatenate([place(SEAT * 1.1, *seat) for seat in seats])
    while True:
        degrees = 90 * rng.integers(2) + rng.uniform(-14, 14)
        canvas = Canvas(SIDE, rng.uniform(780, 1080), degrees, rng.uniform(-130, 130, 2))
        if (np.abs(canvas.to_pixels(corners) - SIDE / 2) < SIDE / 2).all():
            return canvas


def _photograph(canvas: Canvas, rng: np.random.Generator) -> np.ndarray:
    weather = rng.choice(["sun", "cloud", "rain", "tunnel"], p=[0.4, 0.3, 0.17, 0.13])
    sunshine = rng.uniform(0.35, 0.6) if weather == "sun" else rng.uniform(0.15, 0.3)
    light = canvas.illumination(rng.uniform(0, 360), sunshine)
    light *= 1 + 0.06 * mottle(rng, SIDE, 3) + 0.045 * mottle(rng, SIDE, SIDE // 2)
    tint = rng.uniform(0.85, 1.2) * (1 + rng.uniform(-0.07, 0.07) * np.array([1, 0, -1]))
    if weather == "tunnel":
        x, y = (np.linspace(-1, 1, SIDE, dtype=np.float32) - rng.uniform(-0.4, 0.4) for _ in "xy")
        light *= 0.3 + 0.45 * np.exp(-(x**2 + y[:, None] ** 2))
        tint *= (1.1, 0.98, 0.75)
    if weather == "rain":  # wet ground is darker, and glints
        light = 0.72 * light**1.4
    lighting = cv2.merge([light * float(gain) for gain in tint])
    pixels = cv2.multiply(stain(canvas.colour, rng), lighting, dtype=cv2.CV_8U)
    return _with_raindrops(pixels, rng) if weather == "rain" else pixels


def _with_raindrops(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    starts = rng.uniform(0, SIDE, (rng.integers(120, 300), 2))
    ends = starts + np.array([rng.uniform(-0.4, 0.4), 1]) * rng.uniform(6, 22, (len(starts), 1))
    streaks = np.zeros_like(pixels)
    lines = list(np.stack([starts, ends], 1).astype(np.int32))
    cv2.polylines(streaks, lines, False, (52, 55, 60), 1, cv2.LINE_AA)
    return cv2.GaussianBlur(cv2.add(pixels, streaks), (0, 0), 0.6)


def draw_scene(
    seed: Sequence[int], states: Sequence[str] | None = None
) -> tuple[np.ndarray, list[Box]]:
    """RGB pixels and their boxes. `states` sets the four fasteners' classes."""
    # Separate streams, so that no class can show in colour, light or background.
    look, damage = map(np.random.default_rng, np.random.SeedSequence(seed).spawn(2))
    states = states or damage.choice(STATES, 4, p=STATE_SHARES).tolist()

    spacing = look.uniform(500, 580)
    seats = list(product((-1, 1), (-spacing / 2, spacing / 2)))
    canvas = _aim_camera(look, seats)
    draw_ballast(canvas, look)
    concrete = np.array([180, 176, 168]) * look.uniform(0.8, 1.1)
    for position in (-1.5, -0.5, 0.5, 1.5):
        draw_sleeper(canvas, position * spacing, concrete * look.uniform(0.94, 1.06))
    draw_rail(canvas, look)

    paint, plate = look.choice(CLIP_COLOURS), look.choice(PLATE_COLOURS)
    boxes = []
    for (side, along), state in zip(seats, states, strict=True):
        clip, screw = (
            colour + look.uniform(0, 0.55) * (RUST - colour) for colour in (paint, np.full(3, 105))
        )
        finish = Finish(clip, plate * look.uniform(0.9, 1.1), screw, look.uniform(0, 60))
        box = draw_fastener(canvas, side, along, clip_pieces(state, damage), finish)
        boxes.append(Box(state, *box.round(1).tolist()))
    return _photograph(canvas, look), boxes


def draw_sample(folder: Path, count: int, seed: int = 0) -> Dataset:
    """Write `count` scenes into `folder`."""

    def draw(index: int) -> Photo:
        pixels, boxes = draw_scene((seed, index))
        path = folder / f"scene_{index:04}.jpg"
        write_jpeg(path, pixels)
        return Photo(path.name, SIDE, SIDE, tuple(boxes), file_digest(path))

    return Dataset(
        folder, STATES, tuple(map_threads(draw, range(count))), STATES[1:], synthetic=True
    )
