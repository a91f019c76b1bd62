"""A PyTorch detector as a predictor."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from railfast.hardware import pick_device
from railfast.inference.predictor import Predictor
from railfast.models.catalogue import Modules
from railfast.models.detector import Detector, as_input
from railfast.models.weights import load_weights
from railfast.storage import read_record
from railfast.workspace import PHOTOS

PIXELS_PER_BATCH = 4 * 640 * 640


def predictor_of(model: Detector, classes: tuple[str, ...], size: int) -> Predictor:
    device = next(model.eval().parameters()).device

    def network(squares: np.ndarray) -> list[np.ndarray]:
        with torch.inference_mode():
            dense = model.predict(as_input(torch.from_numpy(squares), device))
        return [tensor.cpu().numpy() for tensor in dense]

    return Predictor(network, classes, size, model.needs_nms, max(1, PIXELS_PER_BATCH // size**2))


def load_run(run: Path, declared: Callable[[], Modules] = dict) -> Predictor:
    model, description = load_weights(run, declared)
    model.fuse()
    predictor = predictor_of(model.to(pick_device()), description.classes, description.size)
    if not (run / PHOTOS).exists():  # the weights file alone is enough to predict
        return predictor
    photos = read_record(run / PHOTOS)["val"]
    return replace(predictor, defects=tuple(photos["defects"]), synthetic=photos["synthetic"])
