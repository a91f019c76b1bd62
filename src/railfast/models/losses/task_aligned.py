"""The task-aligned assigner (Feng et al., TOOD, 2021) and the CIoU + BCE + DFL loss."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from railfast.models.boxes import Overlap, complete_iou
from railfast.models.detector import HeadOutput, Targets
from railfast.models.losses.positives import (
    Positives,
    cells_inside,
    collect,
    of_own_class,
    settle_contests,
)

BINS = 16
BOX_GAIN, CLASS_GAIN, DFL_GAIN = 7.5, 0.5, 1.5


class Rule(NamedTuple):
    cells: int  # for each box
    score_power: float
    overlap: Overlap


YOLO = Rule(cells=10, score_power=0.5, overlap=complete_iou)


def expected_boxes(bin_logits: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    """xyxy boxes from (..., 4 × bins) distributions over each side's distance, in strides."""
    sides = bin_logits.unflatten(-1, (4, -1)).softmax(-1)
    distances = (
        sides @ torch.arange(sides.shape[-1], device=sides.device, dtype=sides.dtype)
    ) * strides
    return torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], -1)


@torch.no_grad()
def assign(
    boxes: Tensor, scores: Tensor, output: HeadOutput, targets: Targets, rule: Rule = YOLO
) -> Positives:
    """Give each labelled box the cells inside it that best agree on both class and position."""
    inside = cells_inside(output, targets)
    overlap = rule.overlap(targets.boxes.unsqueeze(2), boxes.unsqueeze(1)).clamp(min=0) * inside
    alignment = of_own_class(scores, targets).pow(rule.score_power) * overlap.square().pow(3)

    best = alignment.masked_fill(~inside, -1).topk(rule.cells, sorted=False).indices
    claims = torch.zeros_like(inside).scatter(2, best, True) & inside
    owner, positive = settle_contests(claims, overlap.masked_fill(~inside, -1))

    owned = torch.zeros_like(inside).scatter(1, owner.unsqueeze(1), positive.unsqueeze(1))
    alignment, overlap = alignment * owned, overlap * owned
    scale = overlap.amax(2, keepdim=True) / (alignment.amax(2, keepdim=True) + 1e-9)
    return collect(owner, positive, alignment * scale, targets, rule.cells)


def distribution_focal_loss(bin_logits: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy against the two bins around each distance, averaged over the four sides."""
    sides = bin_logits.unflatten(-1, (4, -1))
    bins = torch.arange(sides.shape[-1], device=distances.device)
    shares = (1 - (distances.clamp(0, len(bins) - 1.01).unsqueeze(-1) - bins).abs()).clamp(min=0)
    return -(shares * sides.log_softmax(-1)).sum(-1).mean(-1)


def box_losses(output: HeadOutput, positives: Positives, overlap: Overlap) -> tuple[Tensor, Tensor]:
    """One minus the overlap, and the DFL, each summed over the positives by their quality."""
    bin_logits = positives.take(output.box)
    centres, strides = output.centres[positives.cells], output.strides[positives.cells]
    box = 1 - overlap(expected_boxes(bin_logits, centres, strides), positives.boxes)
    sides = torch.cat([centres - positives.boxes[..., :2], positives.boxes[..., 2:] - centres], -1)
    spread = distribution_focal_loss(bin_logits, sides / strides)
    return (box * positives.quality).sum(), (spread * positives.quality).sum()


def task_aligned_loss(output: HeadOutput, positives: Positives) -> dict[str, Tensor]:
    scale = len(output.logits) / positives.quality.sum().clamp(min=1)
    wanted = positives.class_targets(output.logits)
    named = F.binary_cross_entropy_with_logits(output.logits, wanted, reduction="sum")
    box, spread = box_losses(output, positives, complete_iou)
    return {
        "box": BOX_GAIN * scale * box,
        "class": CLASS_GAIN * scale * named,
        "dfl": DFL_GAIN * scale * spread,
    }
