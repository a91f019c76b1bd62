"""The one path from photos to detections, for validation, testing and prediction alike."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from railfast.data.detections import Detections
from railfast.data.images import Resized, fitted_size, pad_to_square, read_image, resize
from railfast.hardware import pick_device
from railfast.inference.postprocess import SCORING_CONFIDENCE, onto_photo, select_detections
from railfast.models.catalogue import Modules
from railfast.models.detector import Detector, as_input
from railfast.models.weights import load_weights

PIXELS_PER_BATCH = 4 * 640 * 640


class Predictor:
    def __init__(self, model: Detector, classes: tuple[str, ...], size: int) -> None:
        self.model, self.classes, self.size = model.eval(), classes, size
        self.device = next(model.parameters()).device

    @classmethod
    def load(cls, run: Path, declared: Callable[[], Modules] = dict) -> "Predictor":
        model, description = load_weights(run, declared)
        model.fuse()
        return cls(model.to(pick_device()), description.classes, description.size)

    def read(self, path: Path) -> Resized:
        pixels, header = read_image(path, self.size)
        return Resized(pixels, (header.width, header.height))

    def detect_frame(self, pixels: np.ndarray, confidence: float) -> Detections:
        """For one RGB image that is already in memory."""
        full = (pixels.shape[1], pixels.shape[0])
        photo = Resized(resize(pixels, fitted_size(*full, self.size)), full)
        return next(self.detect([photo], confidence))

    def detect(
        self, photos: Iterable[Resized], confidence: float = SCORING_CONFIDENCE
    ) -> Iterator[Detections]:
        remaining = iter(photos)
        while batch := list(islice(remaining, max(1, PIXELS_PER_BATCH // self.size**2))):
            squares = torch.from_numpy(np.stack([pad_to_square(photo.pixels) for photo in batch]))
            with torch.inference_mode():
                dense = self.model.predict(as_input(squares, self.device))
            for photo, boxes, scores in zip(batch, *(t.cpu().numpy() for t in dense), strict=True):
                height, width = photo.pixels.shape[:2]
                found = select_detections(boxes, scores, confidence, self.model.needs_nms)
                yield onto_photo(found, (width, height), photo.full)
