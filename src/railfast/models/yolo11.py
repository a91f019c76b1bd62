"""YOLO11n, with slots for DHSA, BRA and PPA."""

import math

import torch
from torch import Tensor, nn

from railfast.models.blocks.conv import Conv, PredictionLayer, SeparableConv, upsample
from railfast.models.blocks.csp import CSP, C3k2, Residual, SpatialPyramidPool
from railfast.models.blocks.psa import C2PSA
from railfast.models.blocks.slot import Slot
from railfast.models.detector import STRIDES, Detector, HeadOutput, Targets, flatten_levels
from railfast.models.losses import task_aligned

BOX_WIDTH = 64


def _bottleneck(width: int, hidden: int, slot: str | None) -> nn.Module:
    unit = Residual(Conv(width, hidden, 3), Conv(hidden, width, 3))
    return Slot(slot, width, default=unit) if slot else unit


def _plain(inputs: int, outputs: int, hidden: int, slot: str | None = None) -> C3k2:
    return C3k2(inputs, outputs, hidden, _bottleneck(hidden, hidden // 2, slot))


def _deep(inputs: int, outputs: int, slot: str | None = None) -> C3k2:
    hidden = outputs // 2
    units = [_bottleneck(hidden // 2, hidden // 2, slot) for _ in range(2)]
    return C3k2(inputs, outputs, hidden, CSP(hidden, hidden, units))


class DistributionHead(nn.Module):
    """One level's distance distributions and class logits."""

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


class YOLO11n(Detector):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.stem = Conv(3, 16, 3, 2)
        self.stage2 = nn.Sequential(Conv(16, 32, 3, 2), _plain(32, 64, 16))
        self.stage3 = nn.Sequential(Conv(64, 64, 3, 2), _plain(64, 128, 32), Slot("c3", 128))
        self.stage4 = nn.Sequential(Conv(128, 128, 3, 2), _deep(128, 128), Slot("c4", 128))
        self.stage5 = nn.Sequential(
            Conv(128, 256, 3, 2),
            _deep(256, 256),
            SpatialPyramidPool(256),
            C2PSA(256),
            Slot("c5", 256),
        )

        self.before_up5 = Slot("before_up5", 256)
        self.top_down4 = _plain(384, 128, 64, "top_down4_units")
        self.before_up4 = Slot("before_up4", 128)
        self.out3 = nn.Sequential(_plain(256, 64, 32, "p3_units"), Slot("p3", 64))
        self.down3 = Conv(64, 64, 3, 2)
        self.out4 = nn.Sequential(_plain(192, 128, 64, "p4_units"), Slot("p4", 128))
        self.down4 = Conv(128, 128, 3, 2)
        self.out5 = nn.Sequential(_deep(384, 256, "p5_units"), Slot("p5", 256))

        self.heads = nn.ModuleList(
            DistributionHead(width, classes, stride)
            for width, stride in zip((64, 128, 256), STRIDES, strict=True)
        )

    def forward(self, images: Tensor) -> HeadOutput:
        c3 = self.stage3(self.stage2(self.stem(images)))
        c4 = self.stage4(c3)
        c5 = self.stage5(c4)

        top4 = self.top_down4(torch.cat([upsample(self.before_up5(c5)), c4], 1))
        p3 = self.out3(torch.cat([upsample(self.before_up4(top4)), c3], 1))
        p4 = self.out4(torch.cat([self.down3(p3), top4], 1))
        p5 = self.out5(torch.cat([self.down4(p4), c5], 1))

        levels = [head(x) for head, x in zip(self.heads, (p3, p4, p5), strict=True)]
        return flatten_levels(*zip(*levels, strict=True))

    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        boxes = task_aligned.expected_boxes(output.box, output.centres, output.strides)
        return boxes, output.logits.sigmoid()

    def compute_loss(self, output: HeadOutput, targets: Targets) -> dict[str, Tensor]:
        with torch.no_grad():
            positives = task_aligned.assign(*self.decode(output), output, targets)
        return task_aligned.task_aligned_loss(output, positives)
