"""railfast-n: a pretrained timm backbone under a narrow version of YOLO11's neck and head."""

from torch import nn

from railfast.models.blocks.conv import Conv
from railfast.models.blocks.csp import SpatialPyramidPool
from railfast.models.blocks.pan import PerLevel
from railfast.models.blocks.slot import Slot
from railfast.models.blocks.timm_backbone import TimmBackbone
from railfast.models.catalogue import DEFAULT_BACKBONE
from railfast.models.families.distribution import DistributionDetector, DistributionHead
from railfast.models.families.yolo11 import yolo11_neck

WIDTHS = (64, 96, 128)


class RailfastN(DistributionDetector):
    def __init__(self, classes: int, backbone: str = DEFAULT_BACKBONE) -> None:
        super().__init__()
        # The neck and head come first, so that a seed starts them alike under any backbone.
        neck, heads = yolo11_neck(WIDTHS, WIDTHS), DistributionHead(WIDTHS, classes)
        context = [[], [], [SpatialPyramidPool(WIDTHS[2])]]
        self.backbone = TimmBackbone(backbone)
        levels = zip(("c3", "c4", "c5"), self.backbone.widths, WIDTHS, context, strict=True)
        lateral = PerLevel(
            nn.Sequential(Conv(inputs, width), *more, Slot(slot, width))
            for slot, inputs, width, more in levels
        )
        self.neck, self.heads = nn.Sequential(lateral, neck), heads
