"""What YOLOv3, v4-tiny, v5s and v7-tiny share: three anchor boxes in every cell."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from railfast.models.blocks.conv import PredictionLayer
from railfast.models.detector import STRIDES, DenseDetector, HeadOutput, flatten_levels
from railfast.models.losses.anchors import PER_CELL, Anchored

Anchors = Sequence[Sequence[tuple[int, int]]]  # each level's widths and heights, in pixels

COCO_ANCHORS: Anchors = (
    ((10, 13), (16, 30), (33, 23)),
    ((30, 61), (62, 45), (59, 119)),
    ((116, 90), (156, 198), (373, 326)),
)


class AnchorHead(nn.Module):
    """Treats each anchor as a level of its own. The box encoding ends with objectness."""

    shapes: Tensor

    def __init__(
        self, widths: Sequence[int], classes: int, anchors: Anchors = COCO_ANCHORS
    ) -> None:
        super().__init__()
        strides = STRIDES[-len(widths) :]
        self.strides = [stride for stride in strides for _ in range(PER_CELL)]
        self.register_buffer("shapes", torch.tensor(anchors).view(-1, 2).float(), persistent=False)
        self.box = nn.ModuleList(
            PredictionLayer(width, [0, 0, 0, 0, math.log(8 / (640 / stride) ** 2)] * PER_CELL)
            for width, stride in zip(widths, strides, strict=True)
        )
        even_odds = [-math.log(classes)] * classes * PER_CELL
        self.classes = nn.ModuleList(PredictionLayer(width, even_odds) for width in widths)

    def forward(self, pyramid: Sequence[Tensor]) -> Anchored:
        box_maps, class_maps = (
            [part for f, x in zip(layers, pyramid, strict=True) for part in f(x).chunk(PER_CELL, 1)]
            for layers in (self.box, self.classes)
        )
        cells = [level.shape[2] * level.shape[3] for level in box_maps]
        shapes = torch.cat([s.expand(n, 2) for s, n in zip(self.shapes, cells, strict=True)])
        return Anchored(flatten_levels(box_maps, class_maps, self.strides), shapes)


class AnchoredDetector(DenseDetector[Anchored]):
    loss_is_a_sum = True

    @abstractmethod
    def offsets_and_scales(self, head: HeadOutput) -> tuple[Tensor, Tensor]:
        """A box's centre in strides from its cell's, and its size in anchors."""

    def decode(self, output: Anchored) -> tuple[Tensor, Tensor]:
        head = output.head
        offsets, scales = self.offsets_and_scales(head)
        centre, half = head.centres + offsets * head.strides, scales * output.shapes / 2
        scores = head.box[..., 4:].sigmoid() * head.logits.sigmoid()
        return torch.cat([centre - half, centre + half], -1), scores
