"""Assigners and the loss of the YOLOs that have anchor boxes."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from railfast.models.boxes import Overlap, iou
from railfast.models.detector import STRIDES, HeadOutput, Targets
from railfast.models.losses.positives import Positives, collect, settle_contests

PER_CELL = 3
MAX_RATIO = 4.0  # between a side of a box and of its anchor
EXCUSED_IOU = 0.7  # as in the official configuration; NMS would not remove the paper's 0.5
LEVEL_BALANCE = (4.0, 1.0, 0.4)


class Anchored(NamedTuple):
    head: HeadOutput  # with a row for each anchor of each cell
    shapes: Tensor  # (A, 2), the anchors' widths and heights


class Gains(NamedTuple):
    box: float
    found: float  # of objectness, at an input of `size`
    named: float  # of the class, at 80 classes
    size: int


def _geometry(output: Anchored, targets: Targets) -> tuple[Tensor, Tensor, Tensor]:
    """Each box's centre in strides from each cell's, as x and y (batch, G, A), and its size."""
    low, high = targets.boxes.unsqueeze(2).chunk(2, -1)
    x, y = (((low + high) / 2 - output.head.centres) / output.head.strides).unbind(-1)
    return x, y, high - low


def _within_cell(offset: Tensor) -> Tensor:
    return (offset >= -0.5) & (offset < 0.5)


@torch.no_grad()
def assign_best_shape(output: Anchored, targets: Targets) -> Positives:
    """YOLOv3: the anchor most like the box in shape, in the cell that holds its centre."""
    x, y, sizes = _geometry(output, targets)
    shared = torch.minimum(sizes, output.shapes).prod(-1)
    likeness = shared / (sizes.prod(-1) + output.shapes.prod(-1) - shared)
    best = likeness == likeness.amax(2, keepdim=True)
    claims = best & _within_cell(x) & _within_cell(y) & targets.present.unsqueeze(2)
    return collect(*settle_contests(claims, likeness * claims), claims.float(), targets, 1)


@torch.no_grad()
def overlaps_a_box(boxes: Tensor, targets: Targets) -> Tensor:
    """(batch, A): predictions too good for YOLOv3 to count as background."""
    overlap = iou(targets.boxes.unsqueeze(2), boxes.unsqueeze(1))
    return ((overlap > EXCUSED_IOU) & targets.present.unsqueeze(2)).any(1)


@torch.no_grad()
def neighbours(output: Anchored, targets: Targets) -> Tensor:
    """(batch, G, A): anchors of a fitting size, in a box's own cell and the two nearest to it."""
    x, y, sizes = _geometry(output, targets)
    fits = ((sizes < MAX_RATIO * output.shapes) & (MAX_RATIO * sizes > output.shapes)).all(-1)
    near = (_within_cell(x) & (y.abs() < 1)) | (_within_cell(y) & (x.abs() < 1))
    return fits & near & targets.present.unsqueeze(2)


@torch.no_grad()
def assign_neighbours(boxes: Tensor, output: Anchored, targets: Targets) -> Positives:
    """YOLOv5: all of `neighbours`, each taught its prediction's IoU as objectness."""
    claims = neighbours(output, targets)
    overlap = iou(targets.boxes.unsqueeze(2), boxes.unsqueeze(1))
    owners = settle_contests(claims, overlap.masked_fill(~claims, -1))
    return collect(*owners, overlap, targets, 3 * PER_CELL * len(STRIDES))


def anchor_loss(
    boxes: Tensor,
    head: HeadOutput,
    positives: Positives,
    overlap: Overlap,
    gains: Gains,
    excused: Tensor | None = None,
) -> dict[str, Tensor]:
    """Each term is a sum of per-level means. `excused` cells are not taught as background."""
    levels = torch.cat([head.strides == stride for stride in STRIDES], 1).float()
    in_level = levels[positives.cells] * positives.real.unsqueeze(2)
    share = len(boxes) * (in_level / in_level.sum((0, 1)).clamp(min=1)).sum(2)
    box = (1 - overlap(positives.take(boxes), positives.boxes)) * share

    chosen = positives.take(head.logits)
    wanted = torch.zeros_like(chosen).scatter(2, positives.labels.unsqueeze(2), 1.0)
    named = F.binary_cross_entropy_with_logits(chosen, wanted, share.unsqueeze(2), reduction="sum")

    objectness = head.box[..., 4]
    quality = torch.zeros_like(objectness).scatter(1, positives.cells, positives.quality)
    cells_per_level = PER_CELL * (gains.size / head.strides[:, 0]).square()
    weight = sum(level * gain for level, gain in zip(levels.T, LEVEL_BALANCE, strict=True))
    weight = weight / cells_per_level
    if excused is not None:
        weight = weight * (~excused | (quality > 0))
    found = F.binary_cross_entropy_with_logits(objectness, quality, weight, reduction="sum")
    return {
        "box": gains.box * box.sum(),
        "object": gains.found * found,
        "class": gains.named * named / 80,
    }
