"""YOLO11's position-sensitive attention stage."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from railfast.models.blocks.conv import Conv
from railfast.models.blocks.csp import Residual

KEY_WIDTH, VALUE_WIDTH = 32, 64


def attend(q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    if torch.is_inference_mode_enabled():
        return F.scaled_dot_product_attention(q, k, v, scale=scale)
    # In training, a CPU's fused kernel is 4 to 20 times slower in bfloat16 at these sizes.
    return ((q * scale) @ k.mT).softmax(-1) @ v


class PositionAttention(nn.Module):
    """Self-attention over all positions, plus a depthwise convolution of the values."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.heads = channels // VALUE_WIDTH
        self.qkv = Conv(channels, self.heads * (2 * KEY_WIDTH + VALUE_WIDTH), activation=None)
        self.position = Conv(channels, channels, 3, groups=channels, activation=None)
        self.project = Conv(channels, channels, activation=None)

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        tokens = self.qkv(x).permute(0, 2, 3, 1).reshape(batch, height * width, self.heads, -1)
        q, k, v = tokens.transpose(1, 2).split([KEY_WIDTH, KEY_WIDTH, VALUE_WIDTH], -1)

        def as_map(heads: Tensor) -> Tensor:
            return heads.transpose(1, 2).reshape(batch, height, width, channels).permute(0, 3, 1, 2)

        attended = attend(q, k, v, KEY_WIDTH**-0.5)
        return self.project(as_map(attended) + self.position(as_map(v)))


class C2PSA(nn.Module):
    """Half of the channels pass through attention and a feed-forward layer."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.enter = Conv(channels, channels)
        self.attention = Residual(PositionAttention(half))
        self.feed_forward = Residual(Conv(half, channels), Conv(channels, half, activation=None))
        self.merge = Conv(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        kept, attended = self.enter(x).chunk(2, 1)
        return self.merge(torch.cat([kept, self.feed_forward(self.attention(attended))], 1))
