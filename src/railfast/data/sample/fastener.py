"""A W-shaped tension clamp with its guide plate and screw, in each of five states.

Coordinates are millimetres from the screw: x away from the rail, y along it.
"""

from typing import NamedTuple

import numpy as np

from railfast.data.sample.canvas import Canvas, rectangle, regular_polygon, rotation

STATES = ("normal", "missing", "broken", "rotated", "displaced")
SCREW_FROM_RAIL = 138
BAR_DIAMETER = 17
SEAT = rectangle(-90, -98, 84, 98)  # what a clip in place covers, with its plate

# From the middle loop, back round the heel, and along the spring arm to the toe on the rail foot.
_HALF_CLIP = np.array(
    [(-46, 0), (-44, 20), (0, 22), (52, 22), (72, 50), (48, 88), (-20, 94), (-80, 70), (-80, 26)],
    float,
)


class Finish(NamedTuple):
    clip: np.ndarray
    plate: np.ndarray
    screw: np.ndarray
    screw_turn: float


def _rounded(path: np.ndarray) -> np.ndarray:
    """Chaikin's corner cutting."""
    for _ in range(2):
        cuts = np.stack([0.75 * path[:-1] + 0.25 * path[1:], 0.25 * path[:-1] + 0.75 * path[1:]], 1)
        path = np.concatenate([path[:1], cuts.reshape(-1, 2), path[-1:]])
    return path


def clip_pieces(state: str, rng: np.random.Generator) -> list[np.ndarray]:
    """The centre lines of what is left of the clip. This is all that a state decides."""
    arm = _rounded(_HALF_CLIP)
    hand = rng.choice([-1, 1])
    clip = np.concatenate([arm[::-1] * (1, -hand), arm[1:] * (1, hand)])
    match state:
        case "missing":
            return []
        case "broken":  # one spring arm has snapped off, somewhere between loop and heel
            return [clip[: len(arm) + rng.integers(9, 21)]]
        case "rotated":
            return [clip @ rotation(hand * rng.uniform(30, 100))]
        case "displaced":  # backed off the rail foot
            back = np.array([rng.uniform(32, 52), rng.uniform(-8, 8)])
            return [clip @ rotation(rng.uniform(-5, 5)) + back]
    return [clip @ rotation(rng.uniform(-4, 4)) + rng.uniform(-3, 3, 2)]


def place(points: np.ndarray, side: int, along: float) -> np.ndarray:
    """From a fastener's coordinates to the track's."""
    return (points + np.array([SCREW_FROM_RAIL, 0])) * (side, 1) + (0, along)


def draw_fastener(
    canvas: Canvas, side: int, along: float, pieces: list[np.ndarray], finish: Finish
) -> np.ndarray:
    """Paint one fastener, and return the `xyxy` box round its seat and clip."""
    screw = np.zeros(2)
    for outline, colour, height in (
        (rectangle(-62, -76, 82, 76), finish.plate, 112),
        (rectangle(42, -76, 62, 76), finish.plate * 0.8, 105),  # the groove for the clip's heels
        (rectangle(-62, -76, -52, 76), finish.plate * 1.1, 120),
    ):
        canvas.fill(place(outline, side, along), colour, height)
    for piece in pieces:
        canvas.bar(place(piece, side, along), BAR_DIAMETER, finish.clip, 142)
    for outline, colour, height in (
        (regular_polygon(screw, 27, 20), finish.screw * 0.8, 152),
        (regular_polygon(screw, 19, 6, finish.screw_turn), finish.screw * 1.15, 172),
        (regular_polygon(screw, 8, 12), finish.screw * 0.9, 178),
    ):
        canvas.fill(place(outline, side, along), colour, height)

    extent = canvas.to_pixels(place(np.concatenate([SEAT * 0.9, *pieces]), side, along))
    margin = BAR_DIAMETER / 2 * canvas.pixels_per_mm
    return np.concatenate([extent.min(0) - margin, extent.max(0) + margin]).clip(0, canvas.side)
