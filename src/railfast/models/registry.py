"""Builds a model from its name."""

import zlib
from collections.abc import Callable

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from railfast.models.attention.asff import ASFF
from railfast.models.attention.bra import BRA
from railfast.models.attention.coordinate import CoordinateAttention
from railfast.models.attention.dhsa import DHSA
from railfast.models.attention.ppa import PPA
from railfast.models.catalogue import Placement, find_variant, placement_of
from railfast.models.detector import Detector
from railfast.models.yolo11 import YOLO11n
from railfast.models.yolox import YOLOXNano

BASES: dict[str, Callable[[int], Detector]] = {"yolox-nano": YOLOXNano, "yolo11n": YOLO11n}
BLOCKS: dict[str, Callable[[int], nn.Module]] = {
    "backbone_ca": CoordinateAttention,
    "neck_ca": CoordinateAttention,
    "asff": ASFF,
    "dhsa": DHSA,
    "bra": BRA,
    "ppa": PPA,
}


def build_model(
    name: str, classes: int, *, seed: int = 0, placement: Placement | None = None
) -> Detector:
    """With one seed, any layer that two variants share starts with the same weights in both."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = BASES[find_variant(name).base](classes)
        slots = model.slots()
        for module, slot_names in placement_of(name, placement).items():
            for position, slot in enumerate(slots):
                if slot.name in slot_names:
                    torch.manual_seed(zlib.crc32(f"{seed} {module} {position}".encode()))
                    slot.put(module, BLOCKS[module](slot.channels))
    return model.to(memory_format=torch.channels_last)


def count_gflops(model: Detector, size: int) -> float:
    """Twice the multiply-adds of convolutions and matrix products, for one square image."""
    image = torch.zeros(1, 3, size, size, device=next(model.parameters()).device)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model.eval()(image)
    return counter.get_total_flops() / 1e9
