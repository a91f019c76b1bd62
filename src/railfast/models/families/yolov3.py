"""YOLOv3 (Redmon and Farhadi, 2018) and YOLOv4-tiny (Wang, Bochkovskiy and Liao, 2021)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from railfast.models.blocks.conv import LeakyConv, upsample
from railfast.models.blocks.csp import Residual
from railfast.models.blocks.pan import PerLevel, Stages
from railfast.models.boxes import EPSILON, Overlap, complete_iou, generalised_iou
from railfast.models.detector import HeadOutput, Targets
from railfast.models.families.anchored import AnchoredDetector, AnchorHead
from railfast.models.losses import anchors

TINY_ANCHORS = (((10, 14), (23, 27), (37, 58)), ((81, 82), (135, 169), (344, 319)))
FREE_RATIO = 2
GAINS = anchors.Gains(box=0.05, found=5.0, named=1.0, size=416)


class BestAnchorDetector(AnchoredDetector):
    """One anchor of one cell answers for each box."""

    overlap: Overlap

    def offsets_and_scales(self, head: HeadOutput) -> tuple[Tensor, Tensor]:
        return head.box[..., :2].sigmoid() - 0.5, head.box[..., 2:4].clamp(max=10).exp()

    def fit(self, found: Tensor, wanted: Tensor) -> Tensor:
        """Overlap, less a penalty on sides that are far out: it cannot regrow a collapsed box."""
        sides = [(box[..., 2:] - box[..., :2]).clamp(min=EPSILON).log() for box in (found, wanted)]
        excess = ((sides[0] - sides[1]).abs() - math.log(FREE_RATIO)).relu()
        return self.overlap(found, wanted) - excess.square().mean(-1)

    def compute_loss(self, output: anchors.Anchored, targets: Targets) -> dict[str, Tensor]:
        boxes, _ = self.decode(output)
        positives = anchors.assign_best_shape(output, targets)
        excused = anchors.overlaps_a_box(boxes, targets)
        return anchors.anchor_loss(boxes, output.head, positives, self.fit, GAINS, excused)


def _darknet_stage(width: int, repeats: int) -> nn.Module:
    half = width // 2
    units = (Residual(LeakyConv(width, half), LeakyConv(half, width, 3)) for _ in range(repeats))
    return nn.Sequential(LeakyConv(half, width, 3, 2), *units)


def _five_convolutions(inputs: int, width: int) -> nn.Module:
    pairs = ((LeakyConv(width, 2 * width, 3), LeakyConv(2 * width, width)) for _ in range(2))
    return nn.Sequential(LeakyConv(inputs, width), *(layer for pair in pairs for layer in pair))


class YOLOv3(BestAnchorDetector):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.overlap = generalised_iou
        stages = ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4))
        self.backbone = Stages(LeakyConv(3, 32, 3), *(_darknet_stage(*stage) for stage in stages))
        self.merge5, self.before_up5 = _five_convolutions(1024, 512), LeakyConv(512, 256)
        self.merge4, self.before_up4 = _five_convolutions(768, 256), LeakyConv(256, 128)
        self.merge3 = _five_convolutions(384, 128)
        self.widen = PerLevel(LeakyConv(width, 2 * width, 3) for width in (128, 256, 512))
        self.head = AnchorHead((256, 512, 1024), classes)

    def forward(self, images: Tensor) -> anchors.Anchored:
        c3, c4, c5 = self.backbone(images)
        p5 = self.merge5(c5)
        p4 = self.merge4(torch.cat([upsample(self.before_up5(p5)), c4], 1))
        p3 = self.merge3(torch.cat([upsample(self.before_up4(p4)), c3], 1))
        return self.head(self.widen([p3, p4, p5]))


class SplitBlock(nn.Module):
    """Returns twice the channels at half the resolution, and its own inner map."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.enter = LeakyConv(width, width, 3)
        self.first, self.second = LeakyConv(half, half, 3), LeakyConv(half, half, 3)
        self.merge = LeakyConv(width, width)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.enter(x)
        first = self.first(x.chunk(2, 1)[1].contiguous(memory_format=torch.channels_last))
        inner = self.merge(torch.cat([self.second(first), first], 1))
        return F.max_pool2d(torch.cat([x, inner], 1), 2), inner


class YOLOv4Tiny(BestAnchorDetector):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.overlap = complete_iou
        self.stem = nn.Sequential(LeakyConv(3, 32, 3, 2), LeakyConv(32, 64, 3, 2))
        self.blocks = nn.ModuleList(SplitBlock(width) for width in (64, 128, 256))
        self.top = nn.Sequential(LeakyConv(512, 512, 3), LeakyConv(512, 256))
        self.before_up5 = LeakyConv(256, 128)
        self.widen = PerLevel([LeakyConv(384, 256, 3), LeakyConv(256, 512, 3)])
        self.head = AnchorHead((256, 512), classes, TINY_ANCHORS)

    def forward(self, images: Tensor) -> anchors.Anchored:
        x = self.stem(images)
        for block in self.blocks:
            x, c4 = block(x)
        p5 = self.top(x)
        return self.head(self.widen([torch.cat([upsample(self.before_up5(p5)), c4], 1), p5]))
