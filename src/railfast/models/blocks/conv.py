"""Convolution, normalisation and activation as one unit."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Activation = Callable[..., Tensor]  # takes `inplace`
leaky_relu = partial(F.leaky_relu, negative_slope=0.1)


class Conv2d(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if self.groups > 1 and (self.stride[0] > 1 or self.kernel_size[0] > 3) and x.is_cpu:
            # oneDNN's backward pass for these is 2 to 25 times slower in bfloat16.
            with torch.autocast("cpu", enabled=False):
                return super().forward(x.to(self.weight.dtype)).to(x.dtype)
        return super().forward(x)


class Conv(nn.Module):
    """Bias-free convolution, BatchNorm and, by default, SiLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        activation: Activation | None = F.silu,
    ) -> None:
        super().__init__()
        self.conv = Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        self.norm = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03)
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.conv(x))
        return self.activation(x, inplace=not x.requires_grad) if self.activation else x


LeakyConv = partial(Conv, activation=leaky_relu)


class SeparableConv(nn.Sequential):
    """A depthwise 3×3 `Conv`, which carries the stride, then a 1×1 `Conv`."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__(Conv(inputs, inputs, 3, stride, groups=inputs), Conv(inputs, outputs))


class TwoBranchConv(nn.Module):
    """RepVGG's sum of a large and a small kernel (Ding et al., 2021), which fuse into one."""

    def __init__(self, channels: int, large: int, small: int, groups: int = 1) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            Conv(channels, channels, kernel, groups=groups, activation=None)
            for kernel in (large, small)
        )

    def forward(self, x: Tensor) -> Tensor:
        first, *others = (branch(x) for branch in self.branches)
        return F.silu(sum(others, first))

    @torch.no_grad()
    def merge_branches(self) -> None:
        """For inference, once each branch's BatchNorm is folded."""
        large, *others = (branch.get_submodule("conv") for branch in self.branches)
        for small in others:
            kernel, inner = large.get_parameter("weight"), small.get_parameter("weight")
            kernel.add_(F.pad(inner, [(kernel.shape[-1] - inner.shape[-1]) // 2] * 4))
            large.get_parameter("bias").add_(small.get_parameter("bias"))
        del self.branches[1:]


class PredictionLayer(nn.Conv2d):
    """A head's last convolution, with one output per starting bias."""

    def __init__(self, inputs: int, biases: list[float], kernel: int = 1) -> None:
        super().__init__(inputs, len(biases), kernel, padding=kernel // 2)
        self.bias = nn.Parameter(torch.tensor(biases))


def upsample(x: Tensor, factor: int = 2) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="nearest")
