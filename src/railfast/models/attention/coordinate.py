"""Coordinate Attention (Hou, Zhou and Feng, CVPR 2021)."""

import torch
from torch import Tensor, nn


class CoordinateAttention(nn.Module):
    """Multiplies the input by one gate per row and one per column, for each channel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(8, channels // 32)
        self.squeeze = nn.Sequential(
            nn.Conv2d(channels, hidden, 1), nn.BatchNorm2d(hidden), nn.Hardswish()
        )
        self.row_gate = nn.Conv2d(hidden, channels, 1)
        self.column_gate = nn.Conv2d(hidden, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        # Axis means, because adaptive pooling has no deterministic backward pass on CUDA.
        strip = torch.cat([x.mean(3), x.mean(2)], 2).unsqueeze(3)
        rows, columns = self.squeeze(strip).split(list(x.shape[2:]), 2)
        return x * self.row_gate(rows).sigmoid() * self.column_gate(columns).sigmoid().mT
