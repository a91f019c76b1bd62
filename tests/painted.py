"""Track with fasteners painted as pure colours, and a network that finds just those.

With a detector that makes no mistakes, what is left to test is tiling, tracking and listing.
"""

import cv2
import numpy as np

from railfast.inference.predictor import Predictor

CLASSES = ("normal", "=broken<b>")
NORMAL, BROKEN = 0, 1
SIDE = 40


def track(width, height, fasteners):
    """`fasteners` are (x, y, class)."""
    stones = np.random.default_rng(0).integers(40, 200, (height // 6, width // 6), np.uint8)
    pixels = np.dstack([cv2.resize(stones, (width, height))] * 3)
    for x, y, label in fasteners:
        pixels[y : y + SIDE, x : x + SIDE] = 255 * np.eye(3)[label]
    return pixels


def _find_colours(squares):
    boxes, scores = np.zeros((len(squares), 64, 4)), np.zeros((len(squares), 64, 2))
    for index, square in enumerate(squares.astype(int)):
        blobs = [
            (label, blob)
            for label in (NORMAL, BROKEN)
            for mask in [square[..., label] - square[..., 2] > 128]
            for blob in cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
        ]
        for row, (label, (x, y, width, height, _)) in enumerate(blobs):
            boxes[index, row] = x, y, x + width, y + height
            # As with real models, a sound clip that is cut off looks broken.
            scores[index, row, BROKEN if min(width, height) < max(width, height) / 2 else label] = (
                0.9
            )
    return boxes, scores


PREDICTOR = Predictor(_find_colours, CLASSES, 256, batch=3, defects=CLASSES[1:])


def write_video(path, pixels, width, step, rate=25):
    """A camera that moves along `pixels` by `step` each frame."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, (width, len(pixels)))
    for left in range(0, pixels.shape[1] - width + 1, step):
        writer.write(np.ascontiguousarray(pixels[:, left : left + width, ::-1]))
    writer.release()
