"""Weights as safetensors, carrying all that is needed to rebuild and feed their model."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from railfast.errors import RailfastError
from railfast.models.detector import Detector
from railfast.models.registry import build_model
from railfast.storage import format_record, parse_record, replacing

WEIGHTS = "model.safetensors"
_CLASS_OUTPUT = re.compile(r"\.classes\.\d+\.(weight|bias)$")


class ModelDescription(NamedTuple):
    name: str
    placement: dict[str, list[str]]
    classes: tuple[str, ...]
    size: int


def write_tensors(path: Path, tensors: Mapping[str, Tensor], record: dict[str, Any]) -> None:
    plain = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as scratch:
        save_file(plain, scratch, {"railfast": format_record(record)})


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            record = parse_record((file.metadata() or {}).get("railfast", ""), path)
            return {name: file.get_tensor(name) for name in file.keys()}, record  # noqa: SIM118
    except SafetensorError as error:
        raise RailfastError(f"{path} is damaged ({error}). Restore it or train again.") from error


def save_weights(run: Path, state: Mapping[str, Tensor], description: ModelDescription) -> None:
    write_tensors(run / WEIGHTS, state, description._asdict())


def weights_file(run: Path) -> Path:
    """`run` is a run folder, or the weights file in one."""
    path = run if run.suffix == ".safetensors" else run / WEIGHTS
    if not path.is_file():
        raise RailfastError(
            f"{run} is not a finished run: there is no {path.name}. Give the --out folder of "
            "`railfast train`, or a folder in data/runs."
        )
    return path


def start_from(run: Path, model: Detector, classes: tuple[str, ...]) -> list[str]:
    """Load what `model` shares with a finished run, and name the tensors that stay new."""
    source, description = load_weights(run)
    if type(source) is not type(model):
        raise RailfastError(f"{run} holds {description.name}, which is of another family.")
    own = model.state_dict()
    shared = {
        name: tensor
        for name, tensor in source.state_dict().items()
        if name in own
        and own[name].shape == tensor.shape
        and (description.classes == classes or not _CLASS_OUTPUT.search(name))
    }
    return list(model.load_state_dict(shared, strict=False).missing_keys)


def load_weights(run: Path) -> tuple[Detector, ModelDescription]:
    state, record = read_tensors(weights_file(run))
    description = ModelDescription(**{**record, "classes": tuple(record["classes"])})
    model = build_model(description.name, len(description.classes), placement=description.placement)
    model.load_state_dict(state)
    return model.eval(), description
