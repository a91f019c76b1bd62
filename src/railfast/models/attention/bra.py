"""Bi-level Routing Attention (Zhu et al., BiFormer, CVPR 2023)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from railfast.models.blocks.psa import attend


class BRA(nn.Module):
    """x + BRA(x): each token attends to the tokens of the regions most like its own."""

    def __init__(self, channels: int, heads: int = 8, grid: int = 7, routes: int = 4) -> None:
        super().__init__()
        self.heads, self.grid, self.routes = heads, grid, routes
        self.qkv = nn.Conv2d(channels, 3 * channels, 1)
        self.local = nn.Conv2d(channels, channels, 3, padding=1, groups=channels)
        self.project = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        qkv = self.qkv(F.pad(x, (0, -width % self.grid, 0, -height % self.grid)))
        q, kv = self._to_regions(qkv).split([channels, 2 * channels], -1)

        affinity = q.detach().mean(2) @ kv[..., :channels].detach().mean(2).mT
        first_region = torch.arange(batch, device=x.device).view(-1, 1, 1) * self.grid**2
        routes = affinity.topk(self.routes).indices + first_region
        k, v = kv.flatten(0, 1).index_select(0, routes.flatten()).chunk(2, -1)

        head_shape = (batch * self.grid**2, -1, self.heads, channels // self.heads)
        q, k, v = (t.reshape(head_shape).transpose(1, 2) for t in (q, k, v))
        attended = attend(q, k, v, channels**-0.5).transpose(1, 2)

        values = qkv[:, 2 * channels :]
        mixed = self._to_map(attended, values.shape) + self.local(values)
        return x + self.project(mixed[..., :height, :width])

    def _to_regions(self, x: Tensor) -> Tensor:
        """(batch, C, H, W) to (batch, regions, tokens per region, C)."""
        cells = x.unflatten(3, (self.grid, -1)).unflatten(2, (self.grid, -1))
        return cells.permute(0, 2, 4, 3, 5, 1).reshape(len(x), self.grid**2, -1, x.shape[1])

    def _to_map(self, regions: Tensor, shape: torch.Size) -> Tensor:
        batch, channels, height, width = shape
        cells = regions.reshape(batch, self.grid, self.grid, height // self.grid, -1, channels)
        return cells.transpose(2, 3).reshape(batch, height, width, channels).permute(0, 3, 1, 2)
