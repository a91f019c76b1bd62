"""The head that YOLO11, YOLOv10 and railfast-n share: a distribution for each side of a box."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from railfast.models.blocks.conv import Conv, PredictionLayer, SeparableConv
from railfast.models.detector import STRIDES, DenseDetector, HeadOutput, Targets, flatten_levels
from railfast.models.losses import task_aligned

BOX_WIDTH = 64


class DistributionLevel(nn.Module):
    def __init__(self, inputs: int, classes: int, stride: int) -> None:
        super().__init__()
        self.box = nn.Sequential(
            Conv(inputs, BOX_WIDTH, 3),
            Conv(BOX_WIDTH, BOX_WIDTH, 3),
            PredictionLayer(BOX_WIDTH, [1.0] * 4 * task_aligned.BINS),
        )
        width = max(64, min(classes, 100))
        five_objects_prior = math.log(5 / classes / (640 / stride) ** 2)
        self.classes = nn.Sequential(
            SeparableConv(inputs, width),
            SeparableConv(width, width),
            PredictionLayer(width, [five_objects_prior] * classes),
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.box(x), self.classes(x)


class DistributionHead(nn.ModuleList):
    def __init__(self, widths: Sequence[int], classes: int) -> None:
        pairs = zip(widths, STRIDES, strict=True)
        super().__init__(DistributionLevel(width, classes, stride) for width, stride in pairs)

    def forward(self, pyramid: Sequence[Tensor]) -> HeadOutput:
        levels = [level(x) for level, x in zip(self, pyramid, strict=True)]
        return flatten_levels(*zip(*levels, strict=True))


class DistributionDetector(DenseDetector[HeadOutput]):
    loss_is_a_sum = True
    backbone: nn.Module
    neck: nn.Module
    heads: nn.Module

    def forward(self, images: Tensor) -> HeadOutput:
        return self.heads(self.neck(self.backbone(images)))

    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        boxes = task_aligned.expected_boxes(output.box, output.centres, output.strides)
        return boxes, output.logits.sigmoid()

    def compute_loss(
        self, output: HeadOutput, targets: Targets, rule: task_aligned.Rule = task_aligned.YOLO
    ) -> dict[str, Tensor]:
        with torch.no_grad():
            positives = task_aligned.assign(*self.decode(output), output, targets, rule)
        return task_aligned.task_aligned_loss(output, positives)
