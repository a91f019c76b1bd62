"""Adaptive training sample selection (Zhang et al., CVPR 2020)."""

import torch
from torch import Tensor

from railfast.models.boxes import iou
from railfast.models.detector import STRIDES, HeadOutput, Targets
from railfast.models.losses.positives import Positives, cells_inside, collect, settle_contests

NEAREST_PER_LEVEL = 9
ANCHOR_STRIDES = 5  # the side of each cell's square anchor


@torch.no_grad()
def assign(boxes: Tensor, output: HeadOutput, targets: Targets) -> Positives:
    """Of the cells nearest to a box, those whose anchors overlap it by over the mean plus an SD."""
    truth, reach = targets.boxes.unsqueeze(2), output.strides * ANCHOR_STRIDES / 2
    overlap = iou(truth, torch.cat([output.centres - reach, output.centres + reach], 1))
    distance = ((truth[..., :2] + truth[..., 2:]) / 2 - output.centres).square().sum(-1)
    candidates = torch.zeros_like(overlap, dtype=torch.bool)
    for stride in STRIDES:
        level = output.strides[:, 0] == stride
        nearest = distance.masked_fill(~level, torch.inf).topk(NEAREST_PER_LEVEL, largest=False)
        candidates |= torch.zeros_like(candidates).scatter(2, nearest.indices, True) & level

    count = candidates.sum(2, keepdim=True)
    above_mean = overlap - (overlap * candidates).sum(2, keepdim=True) / count
    spread = ((above_mean.square() * candidates).sum(2, keepdim=True) / (count - 1)).sqrt()
    claims = candidates & (above_mean > spread) & cells_inside(output, targets)
    owners = settle_contests(claims, overlap * claims)
    quality = iou(truth, boxes.unsqueeze(1))
    return collect(*owners, quality, targets, NEAREST_PER_LEVEL * len(STRIDES))
