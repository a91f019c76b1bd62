"""The path aggregation neck (Liu et al., PANet, 2018) that most of the families share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from railfast.models.blocks.conv import upsample


class PathAggregation(nn.Module):
    """Maps strides 8, 16 and 32 to the same three: top-down, then bottom-up.

    `top_down4` and each `out` merge two concatenated maps; each `down` halves the resolution.
    The optional layers stand before and after the two upsamplings.
    """

    def __init__(
        self,
        *,
        top_down4: nn.Module,
        out3: nn.Module,
        down3: nn.Module,
        out4: nn.Module,
        down4: nn.Module,
        out5: nn.Module,
        before_up5: nn.Module | None = None,
        after_up5: nn.Module | None = None,
        before_up4: nn.Module | None = None,
        after_up4: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.before_up5, self.after_up5 = _or_identity(before_up5), _or_identity(after_up5)
        self.top_down4 = top_down4
        self.before_up4, self.after_up4 = _or_identity(before_up4), _or_identity(after_up4)
        self.out3, self.down3, self.out4, self.down4, self.out5 = out3, down3, out4, down4, out5

    def forward(self, pyramid: Sequence[Tensor]) -> list[Tensor]:
        c3, c4, c5 = pyramid
        top4 = self.top_down4(torch.cat([self.after_up5(upsample(self.before_up5(c5))), c4], 1))
        p3 = self.out3(torch.cat([self.after_up4(upsample(self.before_up4(top4))), c3], 1))
        p4 = self.out4(torch.cat([self.down3(p3), top4], 1))
        return [p3, p4, self.out5(torch.cat([self.down4(p4), c5], 1))]


def _or_identity(layer: nn.Module | None) -> nn.Module:
    return nn.Identity() if layer is None else layer


class Stages(nn.Sequential):
    """A backbone: runs its stages in turn, and returns the outputs of the last three."""

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self][-3:]


class PerLevel(nn.ModuleList):
    def forward(self, pyramid: Sequence[Tensor]) -> list[Tensor]:
        return [layer(x) for layer, x in zip(self, pyramid, strict=True)]
