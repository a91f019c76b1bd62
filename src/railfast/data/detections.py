"""The one detection type."""

from typing import NamedTuple

import numpy as np


class Detections(NamedTuple):
    """What a model found in one photo."""

    boxes: np.ndarray  # (N, 4), xyxy in pixels of the upright photo
    scores: np.ndarray  # (N,)
    labels: np.ndarray  # (N,), indices into the list of classes
