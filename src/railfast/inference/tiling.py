"""Overlapping tiles of a large photo, and one list of detections from theirs."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from railfast.data.detections import Detections, Found
from railfast.errors import RailfastError
from railfast.inference.postprocess import per_class_survivors, shared_areas

OVERLAP = 0.3  # of a tile; an object up to this size is whole in at least one
SEAM = 0.015  # a box that ends this near a tile's inner edge is taken to be cut
COVERED = 0.6
SMALLEST_TILE = 32


def tile_windows(width: int, height: int, tile: int) -> np.ndarray:
    """(tiles, 4) as xyxy."""
    if tile < SMALLEST_TILE:
        raise RailfastError(f"A tile is given in pixels, and must have {SMALLEST_TILE} or more.")

    def starts(length: int) -> np.ndarray:
        spare = max(0, length - tile)
        return np.linspace(0, spare, 1 + int(np.ceil(spare / (1 - OVERLAP) / tile))).astype(int)

    corners = np.array([(x, y) for y, x in product(starts(height), starts(width))])
    return np.hstack([corners, np.minimum(corners + tile, (width, height))])


def merge_tiles(windows: np.ndarray, tiles: Sequence[Detections]) -> Detections:
    """A piece that a seam cut off gives way to a whole view, or else joins the other pieces."""
    tile, boxes, scores, labels = Found.of(tiles)
    own = windows[tile]
    boxes = boxes + own[:, [0, 1, 0, 1]]
    inner = own != [0, 0, *windows[-1, 2:]]
    cut = (inner & (np.abs(boxes - own) <= SEAM * windows[0].max())).any(1)
    kept = ~cut
    for piece in np.flatnonzero(cut)[np.argsort(-scores[cut], kind="stable")]:
        shared, area = (
            shared_areas(boxes[piece], boxes),
            np.prod(boxes[piece, 2:] - boxes[piece, :2]),
        )
        elsewhere = kept & (tile != tile[piece])
        # Whatever its class: half a sound clip can look like a broken one.
        if (elsewhere & ~cut & (shared >= COVERED * area) & (scores >= scores[piece] / 4)).any():
            continue
        if len(
            fellows := np.flatnonzero(
                elsewhere & cut & (shared > 0.1 * area) & (labels == labels[piece])
            )
        ):
            pieces, best = boxes[[piece, *fellows]], fellows[scores[fellows].argmax()]
            boxes[best] = [*pieces[:, :2].min(0), *pieces[:, 2:].max(0)]
            kept[fellows] = fellows == best
        else:
            kept[piece] = True
    rows = np.flatnonzero(kept)[np.argsort(-scores[kept], kind="stable")]
    rows = rows[per_class_survivors(boxes[rows], scores[rows], labels[rows])]
    return Detections(boxes[rows], scores[rows], labels[rows])
