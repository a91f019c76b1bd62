"""Starting weights: a railfast run, an official state dict, or a backbone's ImageNet weights."""

import re
from pathlib import Path

from torch import Tensor

from railfast.errors import RailfastError
from railfast.models.catalogue import Variant
from railfast.models.detector import Detector
from railfast.models.official import from_yolo11, from_yolox
from railfast.models.weights import ModelDescription, opened_tensors, read_tensors, weights_file

_CLASS_OUTPUT = re.compile(
    r"\.classes\.\d+\.(weight|bias)$|classification_head|box_predictor|class_embed|enc_score_head"
)
TIMM_PREFIX = "backbone.net."


def _from_run(file: Path, variant: Variant, classes: tuple[str, ...]) -> dict[str, Tensor]:
    state, record = read_tensors(file)
    source = ModelDescription.from_record(record)
    if (source.variant.base, source.variant.backbone) != (variant.base, variant.backbone):
        raise RailfastError(
            f"{file} holds {source.variant.name}, which is of another family or backbone than "
            f"{variant.name}."
        )
    same_classes = source.classes == classes
    return {k: v for k, v in state.items() if same_classes or not _CLASS_OUTPUT.search(k)}


def _from_elsewhere(file: Path, variant: Variant, model: Detector) -> dict[str, Tensor]:
    if variant.backbone:
        state = model.get_submodule("backbone").read_weights(file)  # type: ignore[operator]
        return {TIMM_PREFIX + name: tensor for name, tensor in state.items()}
    if not variant.base.startswith(("yolox", "yolo11")):
        raise RailfastError(
            f"{file} is not a railfast run, which is all {variant.base} starts from."
        )
    with opened_tensors(file) as opened:
        theirs = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
    return (from_yolox if variant.base.startswith("yolox") else from_yolo11)(theirs, model)


def start_from(
    source: Path | None, variant: Variant, model: Detector, classes: tuple[str, ...]
) -> dict[str, list[str]]:
    """Load what `model` shares with `source`, and name the tensors `loaded` and `new`.

    Without a source, a timm backbone gets its published weights.
    """
    backbone = model.get_submodule("backbone") if source is None else None
    file = weights_file(source or backbone.fetch_weights())  # type: ignore[union-attr, operator]
    with opened_tensors(file) as opened:
        is_run = "railfast" in (opened.metadata() or {})
    offered = _from_run(file, variant, classes) if is_run else _from_elsewhere(file, variant, model)

    own = model.state_dict()
    loaded = {k: v for k, v in offered.items() if k in own and own[k].shape == v.shape}
    new = [name for name in own if name not in loaded]
    # A partly random trunk would still be reported as pretrained.
    added = tuple(f".{label}." for label in variant.modules)
    for name in new:
        trunk = "backbone." in name and not name.endswith("num_batches_tracked")
        if trunk and not any(label in name for label in added):
            raise RailfastError(
                f"{file} does not fit {variant.name}: it has nothing for {name}. Give a railfast "
                "run, or the unfused state dict of the same model."
            )
    model.load_state_dict(loaded, strict=False)
    return {"loaded": list(loaded), "new": new}
