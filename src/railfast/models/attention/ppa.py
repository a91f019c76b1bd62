"""Parallelized Patch-Aware Attention (Xu et al., HCF-Net, ICME 2024)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class PatchBranch(nn.Module):
    """Describes each patch by a few averages, and keeps the ones that resemble a learnt prompt."""

    def __init__(self, channels: int, patch: int) -> None:
        super().__init__()
        self.patch = patch
        self.embed = nn.Sequential(
            nn.Linear(patch**2, channels // 2),
            nn.LayerNorm(channels // 2),
            nn.Linear(channels // 2, channels),
        )
        self.prompt = nn.Parameter(torch.randn(channels))
        self.transform = nn.Parameter(torch.eye(channels))
        self.project = nn.Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        height, width = map(int, x.shape[2:])  # an export needs a constant window
        window = (min(self.patch, height), min(self.patch, width))
        patches = F.avg_pool2d(x, window).permute(0, 2, 3, 1)
        tokens = self.embed(patches.unflatten(-1, (self.patch**2, -1)).mean(-1))
        tokens = tokens * tokens.softmax(-1)
        likeness = F.normalize(tokens, dim=-1) @ F.normalize(self.prompt, dim=0).unsqueeze(1)
        # The 1×1 projection commutes with bilinear resizing, and is cheaper before it.
        tokens = self.project((tokens * likeness.clamp(0, 1)) @ self.transform)
        return F.interpolate(tokens.permute(0, 3, 1, 2), (height, width), mode="bilinear")


class PPA(nn.Module):
    """Sums a skip, three chained convolutions and two patch branches, then gates the sum."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.skip = nn.Sequential(nn.Conv2d(channels, channels, 1), nn.BatchNorm2d(channels))
        self.chain = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(channels, channels, 3, padding=1), nn.BatchNorm2d(channels), nn.ReLU()
            )
            for _ in range(3)
        )
        self.patches = nn.ModuleList(PatchBranch(channels, patch) for patch in (2, 4))
        kernel = int((math.log2(channels) + 1) / 2) | 1
        self.channel_gate = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)
        self.spatial_gate = nn.Conv2d(2, 1, 7, padding=3)
        self.finish = nn.Sequential(nn.Dropout2d(0.1), nn.BatchNorm2d(channels), nn.ReLU())

    def forward(self, x: Tensor) -> Tensor:
        total = skip = self.skip(x)
        for branch in self.patches:
            total = total + branch(skip)
        for layer in self.chain:
            x = layer(x)
            total = total + x
        channel_gate = self.channel_gate(total.mean((2, 3)).unsqueeze(1)).sigmoid()
        total = total * channel_gate.view(len(x), -1, 1, 1)
        summary = torch.cat([total.mean(1, keepdim=True), total.max(1, keepdim=True).values], 1)
        return self.finish(total * self.spatial_gate(summary).sigmoid())
