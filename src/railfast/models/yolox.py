"""YOLOX-Nano (Ge et al., 2021), with slots for Coordinate Attention and ASFF."""

import math

import torch
from torch import Tensor, nn

from railfast.models.blocks.conv import Conv, PredictionLayer, SeparableConv, upsample
from railfast.models.blocks.csp import CSP, Residual, SpatialPyramidPool
from railfast.models.blocks.slot import Slot
from railfast.models.detector import Detector, HeadOutput, Targets, flatten_levels
from railfast.models.losses import simota

HEAD_WIDTH = 64
PRIOR_LOGIT = -math.log(99)


def _csp(inputs: int, outputs: int, repeats: int = 1, *, residual: bool = False) -> CSP:
    half = outputs // 2
    unit = Residual if residual else nn.Sequential
    units = [unit(Conv(half, half), SeparableConv(half, half)) for _ in range(repeats)]
    return CSP(inputs, outputs, units)


class Focus(nn.Module):
    """Halves the resolution by stacking the four 2×2 pixel phases as channels."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.conv = Conv(12, outputs, 3)

    def forward(self, images: Tensor) -> Tensor:
        blocks = images.unflatten(3, (-1, 2)).unflatten(2, (-1, 2))
        return self.conv(blocks.permute(0, 2, 4, 5, 3, 1).flatten(3).permute(0, 3, 1, 2))


class DecoupledHead(nn.Module):
    """One level's class logits, and its box offsets with objectness as the fifth channel."""

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.stem = Conv(inputs, HEAD_WIDTH)
        self.box = self._tower([0.0] * 4 + [PRIOR_LOGIT])
        self.classes = self._tower([PRIOR_LOGIT] * classes)

    @staticmethod
    def _tower(biases: list[float]) -> nn.Module:
        layers = [SeparableConv(HEAD_WIDTH, HEAD_WIDTH) for _ in range(2)]
        return nn.Sequential(*layers, PredictionLayer(HEAD_WIDTH, biases))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.stem(x)
        return self.box(x), self.classes(x)


class YOLOXNano(Detector):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.stem = Focus(16)
        self.stage2 = nn.Sequential(SeparableConv(16, 32, 2), _csp(32, 32, residual=True))
        self.stage3 = nn.Sequential(SeparableConv(32, 64, 2), _csp(64, 64, 3, residual=True))
        self.stage4 = nn.Sequential(SeparableConv(64, 128, 2), _csp(128, 128, 3, residual=True))
        self.stage5 = nn.Sequential(
            SeparableConv(128, 256, 2), SpatialPyramidPool(256), _csp(256, 256)
        )
        self.c3, self.c4, self.c5 = Slot("c3", 64), Slot("c4", 128), Slot("c5", 256)

        self.lateral5 = Conv(256, 128)
        self.after_up5 = Slot("after_up5", 128)
        self.top_down4 = nn.Sequential(_csp(256, 128), Conv(128, 64))
        self.after_up4 = Slot("after_up4", 64)
        self.out3 = nn.Sequential(_csp(128, 64), Slot("p3", 64))
        self.down3 = nn.Sequential(SeparableConv(64, 64, 2), Slot("after_down3", 64))
        self.out4 = nn.Sequential(_csp(128, 128), Slot("p4", 128))
        self.down4 = nn.Sequential(SeparableConv(128, 128, 2), Slot("after_down4", 128))
        self.out5 = nn.Sequential(_csp(256, 256), Slot("p5", 256))
        self.pyramid = Slot("pyramid", 64)

        self.heads = nn.ModuleList(DecoupledHead(width, classes) for width in (64, 128, 256))

    def forward(self, images: Tensor) -> HeadOutput:
        c3 = self.stage3(self.stage2(self.stem(images)))
        c4 = self.stage4(c3)
        c5 = self.stage5(c4)

        top5 = self.lateral5(self.c5(c5))
        top4 = self.top_down4(torch.cat([self.after_up5(upsample(top5)), self.c4(c4)], 1))
        p3 = self.out3(torch.cat([self.after_up4(upsample(top4)), self.c3(c3)], 1))
        p4 = self.out4(torch.cat([self.down3(p3), top4], 1))
        p5 = self.out5(torch.cat([self.down4(p4), top5], 1))

        levels = [head(x) for head, x in zip(self.heads, self.pyramid([p3, p4, p5]), strict=True)]
        return flatten_levels(*zip(*levels, strict=True))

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
