"""From a model's dense boxes and scores to a photo's detections."""

import numpy as np

from railfast.data.detections import SAME_OBJECT_IOU, Detections, survivors

SCORING_CONFIDENCE = 0.001
REPORTING_CONFIDENCE = 0.25
NMS_IOU = 0.65
MAX_CANDIDATES = 3000
MAX_DETECTIONS = 300


def per_class_survivors(boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    survives = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        survives[own[survivors(boxes[own], scores[own], NMS_IOU)]] = True
    return survives


def one_per_object(found: Detections) -> Detections:
    """Where a model offers two classes for one object, only the better."""
    rows = survivors(found.boxes, found.scores, SAME_OBJECT_IOU)
    return Detections(*(column[rows] for column in found))


def shared_areas(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(1)


def overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    shared, areas = shared_areas(box, others), (others[:, 2:] - others[:, :2]).prod(1)
    return shared / (np.prod(box[2:] - box[:2]) + areas - shared)


def select_detections(
    boxes: np.ndarray, scores: np.ndarray, confidence: float, nms: bool = True
) -> Detections:
    """Threshold and per-class NMS of boxes (A, 4) and scores (A, classes), best first."""
    cells, labels = np.nonzero(scores >= confidence)
    best = np.argsort(-scores[cells, labels], kind="stable")[:MAX_CANDIDATES]
    cells, labels = cells[best], labels[best]
    boxes, scores = boxes[cells].astype(np.float64), scores[cells, labels]
    survives = per_class_survivors(boxes, scores, labels) if nms else np.ones(len(labels), bool)
    kept = np.flatnonzero(survives)[:MAX_DETECTIONS]
    return Detections(boxes[kept], scores[kept].astype(np.float64), labels[kept])


def onto_photo(found: Detections, resized: tuple[int, int], full: tuple[int, int]) -> Detections:
    """Rescale from the (width, height) that the model saw, dropping boxes wholly in the padding."""
    boxes = (found.boxes * np.tile(np.divide(full, resized), 2)).clip(0, full * 2)
    inside = (boxes[:, 2:] > boxes[:, :2]).all(1)
    return Detections(boxes[inside], found.scores[inside], found.labels[inside])
