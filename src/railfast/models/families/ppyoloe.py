"""PP-YOLOE-S (Xu et al., 2022)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from railfast.models.blocks.conv import Conv, PredictionLayer, TwoBranchConv
from railfast.models.blocks.csp import CSP, PoolPyramid, Residual
from railfast.models.blocks.pan import PathAggregation, PerLevel, Stages
from railfast.models.boxes import generalised_iou, iou
from railfast.models.detector import DenseDetector, HeadOutput, Targets, flatten_levels
from railfast.models.losses import atss, task_aligned

BINS = 17
STATIC_SHARE = 1 / 3  # of training, in which ATSS assigns
RULE = task_aligned.Rule(cells=13, score_power=1.0, overlap=iou)
BOX_GAIN, DFL_GAIN = 2.5, 0.5
VARIFOCAL_ALPHA = 0.75


def _unit(width: int) -> list[nn.Module]:
    return [Conv(width, width, 3), TwoBranchConv(width, 3, 1)]


class ChannelGate(nn.Module):
    """Effective squeeze-and-excitation: one linear layer on the channel means."""

    def __init__(self, channels: int, gate: nn.Module) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.Conv2d(channels, channels, 1), gate)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x.mean((2, 3), keepdim=True))


def _stage(inputs: int, outputs: int, repeats: int) -> nn.Module:
    width = (inputs + outputs) // 2
    csp = CSP(width, width, [Residual(*_unit(width // 2)) for _ in range(repeats)])
    csp.merge = nn.Sequential(ChannelGate(width, nn.Hardsigmoid()), Conv(width, outputs))  # type: ignore[assignment]
    return nn.Sequential(Conv(inputs, width, 3, 2), csp)


def _merge(inputs: int, outputs: int, *more: nn.Module) -> CSP:
    return CSP(inputs, outputs, [*_unit(outputs // 2), *more])


class TaskAlignedLevel(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()

        def stem() -> list[nn.Module]:
            return [ChannelGate(width, nn.Sigmoid()), Conv(width, width)]

        box = PredictionLayer(width, [1.0] * 4 * BINS, 3)
        named = PredictionLayer(width, [-math.log(99)] * classes, 3)
        for layer in (box, named):
            nn.init.zeros_(layer.weight)
        self.box = nn.Sequential(*stem(), box)
        self.classes = nn.Sequential(Residual(*stem()), named)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.box(x), self.classes(x)


class PPYOLOEs(DenseDetector[HeadOutput]):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.backbone = Stages(
            nn.Sequential(Conv(3, 16, 3, 2), Conv(16, 16, 3), Conv(16, 32, 3)),
            _stage(32, 64, 1),
            _stage(64, 128, 2),
            _stage(128, 256, 2),
            nn.Sequential(_stage(256, 512, 1), _merge(512, 384, PoolPyramid(), Conv(768, 192))),
        )
        self.neck = PathAggregation(
            before_up5=Conv(384, 192),
            top_down4=_merge(448, 192),
            before_up4=Conv(192, 96),
            out3=_merge(224, 96),
            down3=Conv(96, 96, 3, 2),
            out4=_merge(288, 192),
            down4=Conv(192, 192, 3, 2),
            out5=_merge(576, 384),
        )
        self.heads = PerLevel(TaskAlignedLevel(width, classes) for width in (96, 192, 384))

    def forward(self, images: Tensor) -> HeadOutput:
        levels = self.heads(self.neck(self.backbone(images)))
        return flatten_levels(*zip(*levels, strict=True))

    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        boxes = task_aligned.expected_boxes(output.box, output.centres, output.strides)
        return boxes, output.logits.sigmoid()

    def compute_loss(self, output: HeadOutput, targets: Targets) -> dict[str, Tensor]:
        with torch.no_grad():
            boxes, scores = self.decode(output)
            if self.progress < STATIC_SHARE:
                positives = atss.assign(boxes, output, targets)
            else:
                positives = task_aligned.assign(boxes, scores, output, targets, RULE)
        wanted = positives.class_targets(output.logits)
        varifocal = torch.where(wanted > 0, wanted, VARIFOCAL_ALPHA * scores.square())
        named = F.binary_cross_entropy_with_logits(
            output.logits, wanted, varifocal, reduction="sum"
        )
        box, spread = task_aligned.box_losses(output, positives, generalised_iou)
        total = positives.quality.sum().clamp(min=1)
        return {
            "box": BOX_GAIN * box / total,
            "class": named / total,
            "dfl": DFL_GAIN * spread / total,
        }
