"""Overlap of `xyxy` boxes. Arguments broadcast, so one function serves pairs and all-pairs."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

EPSILON = 1e-7

Overlap = Callable[[Tensor, Tensor], Tensor]


def iou(a: Tensor, b: Tensor) -> Tensor:
    ax1, ay1, ax2, ay2 = a.unbind(-1)
    bx1, by1, bx2, by2 = b.unbind(-1)
    width = (torch.minimum(ax2, bx2) - torch.maximum(ax1, bx1)).clamp(min=0)
    height = (torch.minimum(ay2, by2) - torch.maximum(ay1, by1)).clamp(min=0)
    shared = width * height
    return shared / ((ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - shared + EPSILON)


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]  # the gradient of prod() waits for a GPU


def generalised_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU less the share of the two boxes' hull that neither covers (Rezatofighi et al., 2019)."""
    overlap = iou(a, b)
    areas = _area(a[..., 2:] - a[..., :2]) + _area(b[..., 2:] - b[..., :2])
    sides = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    return overlap - 1 + areas / (1 + overlap) / (_area(sides) + EPSILON)


def complete_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU less penalties for centre distance and aspect ratio (Zheng et al., AAAI 2020)."""
    ax1, ay1, ax2, ay2 = a.unbind(-1)
    bx1, by1, bx2, by2 = b.unbind(-1)
    overlap = iou(a, b)
    distance = (((ax1 + ax2) - (bx1 + bx2)).square() + ((ay1 + ay2) - (by1 + by2)).square()) / 4
    hull_width = torch.maximum(ax2, bx2) - torch.minimum(ax1, bx1)
    hull_height = torch.maximum(ay2, by2) - torch.minimum(ay1, by1)
    diagonal = hull_width.square() + hull_height.square() + EPSILON
    a_slope = ((ax2 - ax1) / (ay2 - ay1 + EPSILON)).atan()
    b_slope = ((bx2 - bx1) / (by2 - by1 + EPSILON)).atan()
    aspect = (4 / math.pi**2) * (a_slope - b_slope).square()
    trade_off = (aspect / (1 - overlap + aspect + EPSILON)).detach()
    return overlap - distance / diagonal - trade_off * aspect
