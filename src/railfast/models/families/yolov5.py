"""YOLOv5s, in its Focus and SPP form, and YOLOv7-tiny (Wang, Bochkovskiy and Liao, 2022)."""

import torch
from torch import Tensor, nn

from railfast.models.blocks.conv import LeakyConv
from railfast.models.blocks.csp import PoolPyramid
from railfast.models.blocks.darknet import DarknetPyramid
from railfast.models.blocks.pan import PathAggregation, PerLevel, Stages
from railfast.models.boxes import complete_iou, generalised_iou
from railfast.models.detector import HeadOutput, Targets
from railfast.models.families.anchored import AnchoredDetector, AnchorHead
from railfast.models.losses import anchors, simota

WIDTHS = (128, 256, 512)
GAINS = anchors.Gains(box=0.05, found=1.0, named=0.5, size=640)


class NeighbourDetector(AnchoredDetector):
    """A cell may answer for a box that is centred in the next one."""

    features: nn.Module
    head: AnchorHead

    def forward(self, images: Tensor) -> anchors.Anchored:
        return self.head(self.features(images))

    def offsets_and_scales(self, head: HeadOutput) -> tuple[Tensor, Tensor]:
        doubled = 2 * head.box[..., :4].sigmoid()
        return doubled[..., :2] - 1, doubled[..., 2:].square()


class YOLOv5s(NeighbourDetector):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.features = DarknetPyramid(WIDTHS[0])
        self.head = AnchorHead(WIDTHS, classes)

    def compute_loss(self, output: anchors.Anchored, targets: Targets) -> dict[str, Tensor]:
        boxes, _ = self.decode(output)
        positives = anchors.assign_neighbours(boxes, output, targets)
        return anchors.anchor_loss(boxes, output.head, positives, generalised_iou, GAINS)


class ELAN(nn.Module):
    """Merges two 1×1 branches with the two 3×3 convolutions that follow the second."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.skip = LeakyConv(inputs, half)
        self.chain = Stages(LeakyConv(inputs, half), *(LeakyConv(half, half, 3) for _ in range(2)))
        self.merge = LeakyConv(4 * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(torch.cat([self.skip(x), *self.chain(x)], 1))


class PartialPool(nn.Module):
    """Pyramid pooling on one of two branches."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.skip = LeakyConv(inputs, outputs)
        self.pooled = nn.Sequential(
            LeakyConv(inputs, outputs), PoolPyramid(), LeakyConv(4 * outputs, outputs)
        )
        self.merge = LeakyConv(2 * outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(torch.cat([self.pooled(x), self.skip(x)], 1))


class YOLOv7Tiny(NeighbourDetector):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            Stages(
                nn.Sequential(LeakyConv(3, 32, 3, 2), LeakyConv(32, 64, 3, 2), ELAN(64, 64)),
                *(nn.Sequential(nn.MaxPool2d(2), ELAN(width // 2, width)) for width in WIDTHS),
            ),
            PerLevel([LeakyConv(128, 64), LeakyConv(256, 128), PartialPool(512, 256)]),
            PathAggregation(
                before_up5=LeakyConv(256, 128),
                top_down4=ELAN(256, 128),
                before_up4=LeakyConv(128, 64),
                out3=ELAN(128, 64),
                down3=LeakyConv(64, 128, 3, 2),
                out4=ELAN(256, 128),
                down4=LeakyConv(128, 256, 3, 2),
                out5=ELAN(512, 256),
            ),
            PerLevel(LeakyConv(width // 2, width, 3) for width in WIDTHS),
        )
        self.head = AnchorHead(WIDTHS, classes)

    def compute_loss(self, output: anchors.Anchored, targets: Targets) -> dict[str, Tensor]:
        boxes, scores = self.decode(output)
        candidates = anchors.neighbours(output, targets).any(1, keepdim=True)
        positives = simota.choose(boxes, scores, candidates, targets)
        return anchors.anchor_loss(boxes, output.head, positives, complete_iou, GAINS)
