"""From a model's dense boxes and scores to a photo's detections."""

import cv2
import numpy as np

from railfast.data.detections import Detections

SCORING_CONFIDENCE = 0.001
REPORTING_CONFIDENCE = 0.25
NMS_IOU = 0.65
MAX_CANDIDATES = 3000
MAX_DETECTIONS = 300


def select_detections(
    boxes: np.ndarray, scores: np.ndarray, confidence: float, nms: bool = True
) -> Detections:
    """Threshold and per-class NMS of boxes (A, 4) and scores (A, classes), best first."""
    cells, labels = np.nonzero(scores >= confidence)
    best = np.argsort(-scores[cells, labels], kind="stable")[:MAX_CANDIDATES]
    cells, labels = cells[best], labels[best]
    boxes, scores = boxes[cells].astype(np.float64), scores[cells, labels]
    xywh = np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], 1)
    survives = np.full(len(labels), not nms)
    for label in np.unique(labels) if nms else ():
        own = np.flatnonzero(labels == label)
        survives[own[list(cv2.dnn.NMSBoxes(xywh[own], scores[own], 0, NMS_IOU))]] = True  # type: ignore[arg-type]
    kept = np.flatnonzero(survives)[:MAX_DETECTIONS]
    return Detections(boxes[kept], scores[kept].astype(np.float64), labels[kept])


def onto_photo(found: Detections, resized: tuple[int, int], full: tuple[int, int]) -> Detections:
    """Rescale from the (width, height) that the model saw, dropping boxes wholly in the padding."""
    boxes = (found.boxes * np.tile(np.divide(full, resized), 2)).clip(0, full * 2)
    inside = (boxes[:, 2:] > boxes[:, :2]).all(1)
    return Detections(boxes[inside], found.scores[inside], found.labels[inside])
