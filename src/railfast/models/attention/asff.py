"""Adaptively Spatial Feature Fusion (Liu, Huang and Wang, 2019)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from railfast.models.blocks.conv import Conv

WEIGHT_WIDTH = 16


def _aligner(inputs: int, outputs: int, levels_coarser: int) -> nn.Module:
    if levels_coarser == 0:
        return nn.Identity()
    if levels_coarser > 0:
        return nn.Sequential(Conv(inputs, outputs), nn.Upsample(scale_factor=2**levels_coarser))
    if levels_coarser == -1:
        return Conv(inputs, outputs, 3, 2)
    return nn.Sequential(nn.MaxPool2d(3, 2, 1), Conv(inputs, outputs, 3, 2))


class FusedLevel(nn.Module):
    """One output level: a per-pixel softmax blend of all three, brought to its size and width."""

    def __init__(self, widths: Sequence[int], level: int) -> None:
        super().__init__()
        width = widths[level]
        self.align = nn.ModuleList(
            _aligner(inputs, width, source - level) for source, inputs in enumerate(widths)
        )
        self.describe = nn.ModuleList(Conv(width, WEIGHT_WIDTH) for _ in widths)
        self.weigh = nn.Conv2d(WEIGHT_WIDTH * len(widths), len(widths), 1)
        self.smooth = Conv(width, width, 3)

    def forward(self, pyramid: Sequence[Tensor]) -> Tensor:
        maps = [align(x) for align, x in zip(self.align, pyramid, strict=True)]
        descriptions = [describe(x) for describe, x in zip(self.describe, maps, strict=True)]
        weights = self.weigh(torch.cat(descriptions, 1)).softmax(1).split(1, 1)
        return self.smooth(sum(x * weight for x, weight in zip(maps, weights, strict=True)))


class ASFF(nn.Module):
    """Maps a three-level pyramid, finest first, to one of the same shapes."""

    def __init__(self, finest_width: int) -> None:
        super().__init__()
        widths = [finest_width, 2 * finest_width, 4 * finest_width]
        self.levels = nn.ModuleList(FusedLevel(widths, level) for level in range(3))

    def forward(self, pyramid: Sequence[Tensor]) -> list[Tensor]:
        return [level(pyramid) for level in self.levels]
