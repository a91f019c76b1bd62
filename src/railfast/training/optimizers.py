"""A recipe's optimisers and learning-rate schedule."""

import math

import torch
from torch import nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from railfast.models.blocks.conv import PredictionLayer
from railfast.recipe import Recipe
from railfast.training.muon import Muon

WARM_UP_SHARE = 0.05
FINAL_RATE_SHARE = 0.01


def rate_factor(step: int, total: int) -> float:
    """Linear warm-up, then cosine decay."""
    warm_up = math.ceil(WARM_UP_SHARE * total)
    if step < warm_up:
        return (step + 1) / warm_up
    cosine = (1 + math.cos(math.pi * (step + 1 - warm_up) / (total - warm_up))) / 2
    return FINAL_RATE_SHARE + (1 - FINAL_RATE_SHARE) * cosine


def _suits_muon(layer: nn.Module) -> bool:
    dense = isinstance(layer, nn.Conv2d) and layer.groups == 1
    return dense and not isinstance(layer, PredictionLayer)


def build_optimizers(model: nn.Module, recipe: Recipe, precision: torch.dtype) -> list[Optimizer]:
    """Biases and normalisation are never decayed. Muon leaves what it does not suit to AdamW."""
    orthogonal, decayed, spared = [], [], []
    for layer in model.modules():
        for name, parameter in layer.named_parameters(recurse=False):
            if name != "weight" or parameter.dim() == 1:
                spared.append(parameter)
            elif recipe.optimizer == "muon" and _suits_muon(layer):
                orthogonal.append(parameter)
            else:
                decayed.append(parameter)

    rate, decay = recipe.learning_rate, recipe.weight_decay
    groups = [{"params": decayed, "weight_decay": decay}, {"params": spared, "weight_decay": 0.0}]
    match recipe.optimizer:
        case "sgd":
            return [SGD(groups, rate, momentum=0.937, nesterov=True, fused=True)]
        case "adam":
            return [Adam(groups, rate, fused=True)]
        case "adamw":
            return [AdamW(groups, rate, fused=True)]
        case "muon":
            # Gradients can be too small for float16.
            precision = torch.float32 if precision == torch.float16 else precision
            return [
                AdamW(groups, rate, betas=(0.9, 0.99), fused=True),
                Muon(orthogonal, rate, decay, precision),
            ]
