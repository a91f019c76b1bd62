"""Weights as safetensors, carrying all that is needed to rebuild and feed their model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from railfast.errors import RailfastError
from railfast.models.catalogue import BLOCKS, TIMM, Modules, Variant
from railfast.models.detector import Detector
from railfast.models.registry import build_model
from railfast.storage import format_record, parse_record, replacing
from railfast.workspace import WEIGHTS

PICKLES = (".pt", ".pth", ".ckpt", ".bin", ".pkl")


class ModelDescription(NamedTuple):
    variant: Variant
    classes: tuple[str, ...]
    size: int

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> ModelDescription:
        return cls(Variant.from_record(record), tuple(record["classes"]), record["size"])


def write_tensors(path: Path, tensors: Mapping[str, Tensor], record: dict[str, Any]) -> None:
    # Copied, since safetensors refuses two names for one tensor.
    plain = {
        name: tensor.to("cpu", non_blocking=True, copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    for device in {tensor.device for tensor in tensors.values() if not tensor.is_cpu}:
        torch.accelerator.synchronize(device)  # once, since each wait yields a shared GPU
    with replacing(path) as scratch:
        try:
            save_file(plain, scratch, {"railfast": format_record(record)})
        except SafetensorError as error:
            raise RailfastError(f"{path} could not be written: {error}") from error


@contextmanager
def opened_tensors(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except SafetensorError as error:
        raise RailfastError(f"{path} is damaged ({error}). Restore it or make it again.") from error


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with opened_tensors(path) as file:
        record = parse_record((file.metadata() or {}).get("railfast", ""), path)
        return {name: file.get_tensor(name) for name in file.keys()}, record  # noqa: SIM118


def save_weights(run: Path, state: Mapping[str, Tensor], description: ModelDescription) -> None:
    variant, classes, size = description
    write_tensors(run / WEIGHTS, state, {**variant.as_record(), "classes": classes, "size": size})


def weights_file(run: Path) -> Path:
    """`run` is a run folder, or a weights file."""
    if run.suffix.lower() in PICKLES and not run.is_dir():
        raise RailfastError(
            f"{run} is a pickle, which can run code, so railfast does not open it. Convert it to "
            "safetensors: docs/training.md has the command."
        )
    path = run if run.suffix == ".safetensors" else run / WEIGHTS
    if path == run and not path.exists():
        raise RailfastError(f"{run} does not exist. Correct the path.")
    if not path.is_file():
        raise RailfastError(
            f"{run} is not a finished run: there is no {path.name}. Give the --out folder of "
            "`railfast train`, or a folder in data/runs."
        )
    return path


def _require_declared(run: Path, variant: Variant, declared: Callable[[], Modules]) -> None:
    """A weights file must not choose what code is run."""
    for label, module in variant.modules.items():
        if module.block not in BLOCKS and not module.block.startswith(TIMM):
            here = declared().get(label)
            if here is None or here._replace(slots=module.slots) != module:
                raise RailfastError(
                    f"{run} needs the module '{label}' ({module.block}). Work in a folder whose "
                    "params.yaml declares it with the code and options that it was trained with; "
                    "run.json has both."
                )


def load_weights(
    run: Path, declared: Callable[[], Modules] = dict
) -> tuple[Detector, ModelDescription]:
    """`declared` gives the user's modules, and is called only if the model holds one."""
    state, record = read_tensors(weights_file(run))
    description = ModelDescription.from_record(record)
    _require_declared(run, description.variant, declared)
    model = build_model(description.variant, len(description.classes))
    model.load_state_dict(state)
    return model.eval(), description
