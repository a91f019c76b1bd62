"""YOLO11n, with slots for DHSA, BRA and PPA."""

from collections.abc import Sequence

from torch import nn

from railfast.models.blocks.conv import Conv
from railfast.models.blocks.csp import CSP, C2f, Residual, SpatialPyramidPool
from railfast.models.blocks.pan import PathAggregation, Stages
from railfast.models.blocks.psa import C2PSA
from railfast.models.blocks.slot import Slot
from railfast.models.families.distribution import DistributionDetector, DistributionHead

WIDTHS = (64, 128, 256)


def _bottleneck(width: int, hidden: int, slot: str | None) -> nn.Module:
    unit = Residual(Conv(width, hidden, 3), Conv(hidden, width, 3))
    return Slot(slot, width, default=unit) if slot else unit


def _plain(inputs: int, outputs: int, hidden: int, slot: str | None = None) -> C2f:
    return C2f(inputs, outputs, hidden, _bottleneck(hidden, hidden // 2, slot))


def _deep(inputs: int, outputs: int, slot: str | None = None) -> C2f:
    hidden = outputs // 2
    units = [_bottleneck(hidden // 2, hidden // 2, slot) for _ in range(2)]
    return C2f(inputs, outputs, hidden, CSP(hidden, hidden, units))


def yolo11_neck(inputs: Sequence[int], outputs: Sequence[int]) -> PathAggregation:
    (c3, c4, c5), (p3, p4, p5) = inputs, outputs
    return PathAggregation(
        before_up5=Slot("before_up5", c5),
        top_down4=_plain(c5 + c4, p4, p4 // 2, "top_down4_units"),
        before_up4=Slot("before_up4", p4),
        out3=nn.Sequential(_plain(p4 + c3, p3, p3 // 2, "p3_units"), Slot("p3", p3)),
        down3=Conv(p3, p3, 3, 2),
        out4=nn.Sequential(_plain(p3 + p4, p4, p4 // 2, "p4_units"), Slot("p4", p4)),
        down4=Conv(p4, p4, 3, 2),
        out5=nn.Sequential(_deep(p4 + c5, p5, "p5_units"), Slot("p5", p5)),
    )


class YOLO11n(DistributionDetector):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.backbone = Stages(
            Conv(3, 16, 3, 2),
            nn.Sequential(Conv(16, 32, 3, 2), _plain(32, 64, 16)),
            nn.Sequential(Conv(64, 64, 3, 2), _plain(64, 128, 32), Slot("c3", 128)),
            nn.Sequential(Conv(128, 128, 3, 2), _deep(128, 128), Slot("c4", 128)),
            nn.Sequential(
                Conv(128, 256, 3, 2),
                _deep(256, 256),
                SpatialPyramidPool(256),
                C2PSA(256),
                Slot("c5", 256),
            ),
        )
        self.neck = yolo11_neck((128, 128, 256), WIDTHS)
        self.heads = DistributionHead(WIDTHS, classes)
