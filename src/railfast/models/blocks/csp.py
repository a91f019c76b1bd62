"""Cross-stage partial blocks (Wang et al., CSPNet, 2020) and spatial pyramid pooling."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from railfast.models.blocks.conv import Conv


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class CSP(nn.Module):
    """Two halves of width `outputs / 2`; one passes through `units`, the other skips them."""

    def __init__(self, inputs: int, outputs: int, units: Iterable[nn.Module]) -> None:
        super().__init__()
        self.enter = Conv(inputs, outputs // 2)
        self.skip = Conv(inputs, outputs // 2)
        self.units = nn.Sequential(*units)
        self.merge = Conv(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(torch.cat([self.units(self.enter(x)), self.skip(x)], 1))


class C2f(nn.Module):
    """Splits into two halves of width `hidden`, and merges both with each unit's output.

    The units run in a chain from the second half. With one unit this is YOLO11's C3k2.
    """

    def __init__(self, inputs: int, outputs: int, hidden: int, *units: nn.Module) -> None:
        super().__init__()
        self.enter = Conv(inputs, 2 * hidden)
        self.units = nn.ModuleList(units)
        self.merge = Conv((2 + len(units)) * hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        maps = [self.enter(x)]
        x = maps[0].chunk(2, 1)[1].contiguous(memory_format=torch.channels_last)
        for unit in self.units:
            maps.append(x := unit(x))
        return self.merge(torch.cat(maps, 1))


class PoolPyramid(nn.Module):
    """The input beside its max-pools of 5, 9 and 13, which chained 5×5 pools equal."""

    def forward(self, x: Tensor) -> Tensor:
        maps = [x]
        for _ in range(3):
            maps.append(F.max_pool2d(maps[-1], 5, 1, 2))
        return torch.cat(maps, 1)


class SpatialPyramidPool(nn.Module):
    """YOLOX's SPP and YOLO11's SPPF."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = Conv(channels, channels // 2)
        self.pools = PoolPyramid()
        self.merge = Conv(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(self.pools(self.enter(x)))
