"""The task-aligned assigner (Feng et al., TOOD, 2021) and the CIoU + BCE + DFL loss."""

import torch
import torch.nn.functional as F
from torch import Tensor

from railfast.models.boxes import complete_iou
from railfast.models.detector import HeadOutput, Targets
from railfast.models.losses.positives import (
    CELLS_PER_BOX,
    Positives,
    collect,
    of_own_class,
    settle_contests,
)

BINS = 16
BOX_GAIN, CLASS_GAIN, DFL_GAIN = 7.5, 0.5, 1.5


def expected_boxes(bin_logits: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    """xyxy boxes from (..., 4 × BINS) distributions over each side's distance, in strides."""
    bins = torch.arange(BINS, device=bin_logits.device, dtype=bin_logits.dtype)
    distances = (bin_logits.unflatten(-1, (4, BINS)).softmax(-1) @ bins) * strides
    return torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], -1)


@torch.no_grad()
def assign(boxes: Tensor, scores: Tensor, output: HeadOutput, targets: Targets) -> Positives:
    """Give each labelled box the cells inside it that best agree on both class and position."""
    truth = targets.boxes.unsqueeze(2)
    x, y = output.centres.unbind(1)
    x1, y1, x2, y2 = truth.unbind(-1)
    inside = (x > x1) & (x < x2) & (y > y1) & (y < y2) & targets.present.unsqueeze(2)
    overlap = complete_iou(truth, boxes.unsqueeze(1)).clamp(min=0) * inside
    alignment = of_own_class(scores, targets).sqrt() * overlap.square().pow(3)

    best = alignment.masked_fill(~inside, -1).topk(CELLS_PER_BOX, sorted=False).indices
    claims = torch.zeros_like(inside).scatter(2, best, True) & inside
    owner, positive = settle_contests(claims, overlap.masked_fill(~inside, -1))

    owned = torch.zeros_like(inside).scatter(1, owner.unsqueeze(1), positive.unsqueeze(1))
    alignment, overlap = alignment * owned, overlap * owned
    scale = overlap.amax(2, keepdim=True) / (alignment.amax(2, keepdim=True) + 1e-9)
    return collect(owner, positive, alignment * scale, targets)


def distribution_focal_loss(bin_logits: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy against the two bins around each distance, averaged over the four sides."""
    bins = torch.arange(BINS, device=distances.device)
    shares = (1 - (distances.clamp(0, BINS - 1.01).unsqueeze(-1) - bins).abs()).clamp(min=0)
    return -(shares * bin_logits.unflatten(-1, (4, BINS)).log_softmax(-1)).sum(-1).mean(-1)


def task_aligned_loss(output: HeadOutput, positives: Positives) -> dict[str, Tensor]:
    batch, _, classes = output.logits.shape
    quality = positives.quality
    scale = batch / quality.sum().clamp(min=1)

    logits = output.logits.flatten(1)
    wanted = torch.zeros_like(logits).scatter(
        1, positives.cells * classes + positives.labels, quality
    )
    named = F.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")

    bin_logits = positives.take(output.box)
    centres, strides = output.centres[positives.cells], output.strides[positives.cells]
    box = 1 - complete_iou(expected_boxes(bin_logits, centres, strides), positives.boxes)
    sides = torch.cat([centres - positives.boxes[..., :2], positives.boxes[..., 2:] - centres], -1)
    spread = distribution_focal_loss(bin_logits, sides / strides)
    return {
        "box": BOX_GAIN * scale * (box * quality).sum(),
        "class": CLASS_GAIN * scale * named,
        "dfl": DFL_GAIN * scale * (spread * quality).sum(),
    }
