"""Builds a model from its name."""

import zlib
from importlib import import_module
from typing import Any

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from railfast.models.blocks.own import OwnBlock
from railfast.models.catalogue import BLOCKS, FAMILIES, Module, Variant, find_variant
from railfast.models.detector import Detector


def _class_at(package: str, address: str) -> Any:
    """Imported on demand: torchvision, timm and transformers each take seconds."""
    file, name = address.split(":")
    return getattr(import_module(f"railfast.models.{package}.{file}"), name)


def _block(module: Module, channels: int) -> nn.Module:
    if module.block not in BLOCKS:
        return OwnBlock(module, channels)
    block = _class_at("attention", BLOCKS[module.block])(channels)
    return block.to(memory_format=torch.channels_last)


def build_model(variant: Variant | str, classes: int, *, seed: int = 0) -> Detector:
    """With one seed, any layer that two variants share starts with the same weights in both."""
    variant = find_variant(variant) if isinstance(variant, str) else variant
    family = FAMILIES[variant.base]
    detector = _class_at("families", family.detector)
    arguments = (variant.backbone,) if variant.backbone else family.arguments
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = detector(classes, *arguments).to(memory_format=torch.channels_last)
        slots = model.slots()
        for label, module in variant.modules.items():
            for position, slot in enumerate(slots):
                if slot.name in module.slots:
                    torch.manual_seed(zlib.crc32(f"{seed} {label} {position}".encode()))
                    slot.put(label, _block(module, slot.channels))
    return model


def outline_of(name: str, classes: int) -> Detector:
    """For counting: shapes without values, unless the model sorts or selects by them."""
    variant = find_variant(name)
    needs_values = variant.base == "faster-rcnn" or "dhsa" in variant.modules
    with torch.device("cpu" if needs_values else "meta"):
        return build_model(variant, classes)


def count_gflops(model: Detector, size: int) -> float:
    """Twice the multiply-adds of convolutions and matrix products, for one square image."""
    image = torch.zeros(1, 3, size, size, device=next(model.parameters()).device)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model.eval().predict(image)
    return counter.get_total_flops() / 1e9
