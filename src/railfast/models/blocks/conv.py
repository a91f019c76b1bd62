"""Convolution, normalisation and activation as one unit."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


class Conv(nn.Module):
    """Bias-free convolution, BatchNorm and SiLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        activate: bool = True,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False
        )
        self.norm: nn.Module = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03)
        self.activate = activate

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self._convolve(x))
        return F.silu(x, inplace=not x.requires_grad) if self.activate else x

    def _convolve(self, x: Tensor) -> Tensor:
        if self.conv.groups > 1 and self.conv.stride != (1, 1) and x.is_cpu:
            # oneDNN's strided depthwise backward pass is up to 25 times slower in bfloat16.
            with torch.autocast("cpu", enabled=False):
                return self.conv(x.to(self.conv.weight.dtype)).to(x.dtype)
        return self.conv(x)

    def fuse(self) -> None:
        """Fold the normalisation into the convolution, for inference only."""
        if isinstance(self.norm, nn.BatchNorm2d):
            self.conv, self.norm = fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


class SeparableConv(nn.Sequential):
    """A depthwise 3×3 `Conv`, which carries the stride, then a 1×1 `Conv`."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__(Conv(inputs, inputs, 3, stride, groups=inputs), Conv(inputs, outputs))


class PredictionLayer(nn.Conv2d):
    """A head's last 1×1 convolution, with one output per starting bias."""

    def __init__(self, inputs: int, biases: list[float]) -> None:
        super().__init__(inputs, len(biases), 1)
        self.bias = nn.Parameter(torch.tensor(biases))


def upsample(x: Tensor, factor: int = 2) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="nearest")
