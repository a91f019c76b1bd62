"""SimOTA and the YOLOX loss (Ge et al., 2021)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from railfast.models.boxes import iou
from railfast.models.detector import HeadOutput, Targets
from railfast.models.losses.positives import (
    Positives,
    collect,
    of_own_class,
    settle_contests,
)

CENTRE_RADIUS = 1.5  # strides
CELLS_PER_BOX = 10
BOX_GAIN = 5.0


@torch.no_grad()
def assign(boxes: Tensor, scores: Tensor, output: HeadOutput, targets: Targets) -> Positives:
    """YOLOX: `choose` among the cells around each box's centre."""
    box_centres = (targets.boxes[..., :2] + targets.boxes[..., 2:]).unsqueeze(2) / 2
    offsets = (output.centres - box_centres).abs() / output.strides
    return choose(boxes, scores, torch.maximum(*offsets.unbind(-1)) < CENTRE_RADIUS, targets)


@torch.no_grad()
def choose(boxes: Tensor, scores: Tensor, near: Tensor, targets: Targets) -> Positives:
    """Give each labelled box its k cheapest cells, k growing with how well it is predicted.

    `near` (batch, G or 1, A) marks each box's candidates; other boxes' are its last resort.
    """
    present = targets.present.unsqueeze(2)
    near = near & present
    eligible = near.any(1, keepdim=True) & present
    overlap = iou(targets.boxes.unsqueeze(2), boxes.unsqueeze(1)) * eligible

    # BCE against a one-hot row is the all-zero row's cost, corrected at the true class.
    confidence = scores.sqrt()
    cost_if_true = -confidence.log().clamp(min=-100)
    cost_if_false = -(-confidence).log1p().clamp(min=-100)
    class_cost = cost_if_false.sum(2).unsqueeze(1) + of_own_class(
        cost_if_true - cost_if_false, targets
    )
    cost = class_cost - 3 * (overlap + 1e-8).log() + 1e6 * ~near
    cost = cost.masked_fill(~eligible, torch.inf)

    quota = overlap.topk(CELLS_PER_BOX).values.sum(2, keepdim=True).floor().clamp(min=1)
    cheapest = cost.topk(CELLS_PER_BOX, largest=False).indices
    within_quota = torch.arange(CELLS_PER_BOX, device=cost.device) < quota
    claims = torch.zeros_like(near).scatter(2, cheapest, within_quota) & eligible
    return collect(*settle_contests(claims, -cost), overlap, targets, CELLS_PER_BOX)


def yolox_loss(
    boxes: Tensor, objectness: Tensor, logits: Tensor, positives: Positives
) -> dict[str, Tensor]:
    real = positives.real.float()
    count = real.sum().clamp(min=1)
    box = (1 - iou(positives.take(boxes), positives.boxes).square()) * real

    is_object = torch.zeros_like(objectness).scatter(1, positives.cells, real)
    found = F.binary_cross_entropy_with_logits(objectness, is_object, reduction="sum")

    chosen = positives.take(logits)
    wanted = torch.zeros_like(chosen).scatter(
        2, positives.labels.unsqueeze(2), positives.quality.unsqueeze(2)
    )
    named = F.binary_cross_entropy_with_logits(chosen, wanted, real.unsqueeze(2), reduction="sum")
    return {"box": BOX_GAIN * box.sum() / count, "object": found / count, "class": named / count}
