"""YOLOv10n (Wang et al., 2024): a second head, taught one cell per box, makes NMS needless."""

from torch import Tensor, nn

from railfast.models.blocks.conv import Conv, TwoBranchConv
from railfast.models.blocks.csp import C2f, Residual, SpatialPyramidPool
from railfast.models.blocks.pan import PathAggregation, Stages
from railfast.models.blocks.psa import C2PSA
from railfast.models.detector import Targets, full_precision
from railfast.models.families.distribution import DistributionDetector, DistributionHead
from railfast.models.losses import task_aligned

WIDTHS = (64, 128, 256)
ONE_TO_ONE = task_aligned.YOLO._replace(cells=1)


def _c2f(inputs: int, outputs: int, repeats: int = 1, unit: type = nn.Sequential) -> C2f:
    half = outputs // 2
    units = (unit(Conv(half, half, 3), Conv(half, half, 3)) for _ in range(repeats))
    return C2f(inputs, outputs, half, *units)


def _decoupled_down(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        Conv(inputs, outputs), Conv(outputs, outputs, 3, 2, groups=outputs, activation=None)
    )


def _compact_inverted(width: int) -> nn.Module:
    return Residual(
        Conv(width, width, 3, groups=width),
        Conv(width, 2 * width),
        TwoBranchConv(2 * width, 7, 3, groups=2 * width),
        Conv(2 * width, width),
        Conv(width, width, 3, groups=width),
    )


class YOLOv10n(DistributionDetector):
    needs_nms = False

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.backbone = Stages(
            Conv(3, 16, 3, 2),
            nn.Sequential(Conv(16, 32, 3, 2), _c2f(32, 32, 1, Residual)),
            nn.Sequential(Conv(32, 64, 3, 2), _c2f(64, 64, 2, Residual)),
            nn.Sequential(_decoupled_down(64, 128), _c2f(128, 128, 2, Residual)),
            nn.Sequential(
                _decoupled_down(128, 256),
                _c2f(256, 256, 1, Residual),
                SpatialPyramidPool(256),
                C2PSA(256),
            ),
        )
        self.neck = PathAggregation(
            top_down4=_c2f(384, 128),
            out3=_c2f(192, 64),
            down3=Conv(64, 64, 3, 2),
            out4=_c2f(192, 128),
            down4=_decoupled_down(128, 128),
            out5=C2f(384, 256, 128, _compact_inverted(128)),
        )
        self.heads = DistributionHead(WIDTHS, classes)
        self.teaching_heads = DistributionHead(WIDTHS, classes)

    def losses(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        pyramid = self.neck(self.backbone(images))
        many, one = self.teaching_heads(pyramid), self.heads([x.detach() for x in pyramid])
        with full_precision(images):
            single = self.compute_loss(one, targets, ONE_TO_ONE)
            return self.compute_loss(many, targets) | {f"one_{k}": v for k, v in single.items()}
