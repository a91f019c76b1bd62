"""A recipe's optimisers and learning-rate schedule."""

import math
from collections import defaultdict
from collections.abc import Container
from typing import Any

import torch
from torch import nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from railfast.models.blocks.conv import PredictionLayer
from railfast.models.blocks.fusion import normalised_pairs
from railfast.recipe import Recipe
from railfast.training.muon import Muon

WARM_UP_SHARE = 0.05
FINAL_RATE_SHARE = 0.01
# Muon's rates suit layers that a BatchNorm follows. At those rates the bare layers of the attention
# modules grow until their output swamps the features, and the run collapses.
BARE_RATE_SHARE = 0.1
PRETRAINED_RATE_SHARE = 0.15


def rate_factor(step: int, total: int) -> float:
    """Linear warm-up, then cosine decay."""
    warm_up = math.ceil(WARM_UP_SHARE * total)
    if step < warm_up:
        return (step + 1) / warm_up
    cosine = (1 + math.cos(math.pi * (step + 1 - warm_up) / (total - warm_up))) / 2
    return FINAL_RATE_SHARE + (1 - FINAL_RATE_SHARE) * cosine


def _normalised_layers(model: nn.Module) -> set[nn.Module]:
    """Convolutions that a BatchNorm follows, so that the size of their weights does not matter."""
    return {getattr(m, conv) for m in model.modules() for conv, _ in normalised_pairs(m)}


def build_optimizers(
    model: nn.Module, recipe: Recipe, precision: torch.dtype, pretrained: Container[str] = ()
) -> list[Optimizer]:
    """Each parameter group has a `share` of the learning rate. Only weights are decayed.

    `pretrained` names the parameters of a backbone that has learnt on ImageNet.
    """
    muon, normalised = recipe.optimizer == "muon", _normalised_layers(model)
    members = defaultdict(list)
    for name, parameter in model.named_parameters():
        layer = model.get_submodule(name.rpartition(".")[0])
        bare = not (layer in normalised or isinstance(layer, nn.BatchNorm2d | PredictionLayer))
        dense = isinstance(layer, nn.Conv2d) and layer.groups == 1
        weight = name.endswith(".weight") and parameter.dim() > 1
        orthogonal = muon and weight and dense and not isinstance(layer, PredictionLayer)
        share = BARE_RATE_SHARE if muon and bare else 1.0
        share *= PRETRAINED_RATE_SHARE if name in pretrained else 1.0
        members[orthogonal, share, recipe.weight_decay * weight].append(parameter)
    groups: dict[bool, list[dict[str, Any]]] = {False: [], True: []}
    for (orthogonal, share, decay), parameters in members.items():
        groups[orthogonal].append({"params": parameters, "share": share, "weight_decay": decay})

    rate = recipe.learning_rate
    match recipe.optimizer:
        case "sgd":
            return [SGD(groups[False], rate, momentum=0.937, nesterov=True, fused=True)]
        case "adam":
            return [Adam(groups[False], rate, fused=True)]
        case "adamw":
            return [AdamW(groups[False], rate, fused=True)]
        case "muon":
            # Gradients can be too small for float16.
            precision = torch.float32 if precision == torch.float16 else precision
            return [
                AdamW(groups[False], rate, betas=(0.9, 0.99), fused=True),
                Muon(groups[True], rate, precision),
            ]
