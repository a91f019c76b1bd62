"""State dicts in the layouts that YOLOX and YOLO11 are published in, under our names."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

from railfast.models.blocks.conv import SeparableConv
from railfast.models.detector import Detector

# Substitutions, applied in order, that turn one of our names into theirs.
Renaming = tuple[tuple[str, str], ...]

_YOLO11_LAYERS = {
    0: "backbone.0",
    **{n: f"backbone.{(n + 1) // 2}.{(n + 1) % 2}" for n in range(1, 9)},
    9: "backbone.4.2",
    10: "backbone.4.3",
    13: "neck.top_down4",
    16: "neck.out3.0",
    17: "neck.down3",
    19: "neck.out4.0",
    20: "neck.down4",
    22: "neck.out5.0",
}
_YOLO11: Renaming = (
    *((rf"^{ours}\.", f"model.{number}.") for number, ours in _YOLO11_LAYERS.items()),
    (r"^heads\.(\d)\.box", r"model.23.cv2.\1"),
    (r"^heads\.(\d)\.classes", r"model.23.cv3.\1"),
    (r"\.default", ""),
    (r"units\.(\d)\.0", r"m.\1.cv1"),
    (r"units\.(\d)\.1", r"m.\1.cv2"),
    (r"units\.0\.merge", "m.0.cv3"),
    ("units", "m"),
    ("enter", "cv1"),
    ("skip|merge", "cv2"),
    (r"attention\.0", "m.0.attn"),
    ("position", "pe"),
    ("project", "proj"),
    ("feed_forward", "m.0.ffn"),
    ("norm", "bn"),
)

_YOLOX_LAYERS = {
    "backbone.0": "backbone.stem",
    "backbone.4.1.merge": "backbone.dark5.1.conv2",
    **{f"backbone.{n}": f"backbone.dark{n + 1}" for n in range(1, 5)},
    "lateral.2.1": "lateral_conv0",
    "neck.top_down4.0": "C3_p4",
    "neck.top_down4.1": "reduce_conv1",
    "neck.out3.0": "C3_p3",
    "neck.down3.0": "bu_conv2",
    "neck.out4.0": "C3_n3",
    "neck.down4.0": "bu_conv1",
    "neck.out5.0": "C3_n4",
}
_YOLOX: Renaming = (
    *((rf"^features\.{ours}\.", f"backbone.{theirs}.") for ours, theirs in _YOLOX_LAYERS.items()),
    (r"^heads\.(\d)\.stem", r"head.stems.\1"),
    (r"^heads\.(\d)\.box\.2", r"head.reg_preds.\1"),
    (r"^heads\.(\d)\.box", r"head.reg_convs.\1"),
    (r"^heads\.(\d)\.classes\.2", r"head.cls_preds.\1"),
    (r"^heads\.(\d)\.classes", r"head.cls_convs.\1"),
    (r"units\.(\d)\.0", r"m.\1.conv1"),
    (r"units\.(\d)\.1", r"m.\1.conv2"),
    ("enter", "conv1"),
    ("skip", "conv2"),
    ("merge", "conv3"),
    ("norm", "bn"),
)
_YOLOX_STEM = "features.backbone.0.conv.conv.weight"


def _renamed(name: str, renaming: Renaming) -> str:
    for pattern, replacement in renaming:
        name = re.sub(pattern, replacement, name)
    return name


def from_yolo11(theirs: Mapping[str, Tensor], model: Detector) -> dict[str, Tensor]:
    names = {name: _renamed(name, _YOLO11) for name in model.state_dict()}
    return {ours: theirs[name] for ours, name in names.items() if name in theirs}


def from_yolox(theirs: Mapping[str, Tensor], model: Detector) -> dict[str, Tensor]:
    halves = tuple(
        (rf"^({path})\.{index}\.", rf"\1.{half}.")
        for path, layer in model.named_modules()
        if isinstance(layer, SeparableConv)
        for index, half in enumerate(("dconv", "pconv"))
    )
    state = {}
    for ours in model.state_dict():
        name = _renamed(ours, halves + _YOLOX)
        # One layer of ours predicts both the box and its objectness.
        parts = dict.fromkeys([name, name.replace("reg_preds", "obj_preds")])
        if parts.keys() <= theirs.keys():
            state[ours] = torch.cat([theirs[p] for p in parts]) if len(parts) > 1 else theirs[name]
    if _YOLOX_STEM in state:  # theirs takes BGR from 0 to 255
        phases = state[_YOLOX_STEM].double().unflatten(1, (4, 3))
        state[_YOLOX_STEM] = 255 * phases.flip(2).flatten(1, 2)
    return state
