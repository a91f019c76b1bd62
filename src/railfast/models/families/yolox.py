"""YOLOX (Ge et al., 2021), with slots for Coordinate Attention and ASFF."""

import math

import torch
from torch import Tensor, nn

from railfast.models.blocks.conv import Conv, PredictionLayer
from railfast.models.blocks.darknet import DarknetPyramid, conv3
from railfast.models.blocks.pan import PerLevel
from railfast.models.detector import DenseDetector, HeadOutput, Targets, flatten_levels
from railfast.models.losses import simota

PRIOR_LOGIT = -math.log(99)


class DecoupledHead(nn.Module):
    """One level's class logits, and its box offsets with objectness as the fifth channel."""

    def __init__(self, inputs: int, width: int, classes: int, *, separable: bool) -> None:
        super().__init__()

        def tower(biases: list[float]) -> nn.Module:
            layers = [conv3(width, width, separable=separable) for _ in range(2)]
            return nn.Sequential(*layers, PredictionLayer(width, biases))

        self.stem = Conv(inputs, width)
        self.box = tower([0.0] * 4 + [PRIOR_LOGIT])
        self.classes = tower([PRIOR_LOGIT] * classes)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.stem(x)
        return self.box(x), self.classes(x)


class YOLOX(DenseDetector[HeadOutput]):
    """`width` is that of the finest level: 64 in Nano, 96 in Tiny and 128 in S."""

    def __init__(self, classes: int, width: int, separable: bool = False) -> None:
        super().__init__()
        self.features = DarknetPyramid(width, separable=separable)
        self.heads = PerLevel(
            DecoupledHead(factor * width, width, classes, separable=separable)
            for factor in (1, 2, 4)
        )

    def forward(self, images: Tensor) -> HeadOutput:
        return flatten_levels(*zip(*self.heads(self.features(images)), strict=True))

    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        offset, log_size, objectness = output.box.split([2, 2, 1], -1)
        # Offsets count from the cell's corner. The clamp only keeps exp() finite.
        centre = output.centres + (offset - 0.5) * output.strides
        half = log_size.clamp(max=20).exp() * output.strides / 2
        boxes = torch.cat([centre - half, centre + half], -1)
        return boxes, objectness.sigmoid() * output.logits.sigmoid()

    def compute_loss(self, output: HeadOutput, targets: Targets) -> dict[str, Tensor]:
        boxes, scores = self.decode(output)
        positives = simota.assign(boxes, scores, output, targets)
        return simota.yolox_loss(boxes, output.box[..., 4], output.logits, positives)
