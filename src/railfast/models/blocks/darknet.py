"""CSPDarknet with its PAN: the features of YOLOX and YOLOv5."""

from torch import Tensor, nn

from railfast.models.blocks.conv import Conv, SeparableConv
from railfast.models.blocks.csp import CSP, Residual, SpatialPyramidPool
from railfast.models.blocks.pan import PathAggregation, PerLevel, Stages
from railfast.models.blocks.slot import Slot


def conv3(inputs: int, outputs: int, stride: int = 1, *, separable: bool) -> nn.Module:
    return SeparableConv(inputs, outputs, stride) if separable else Conv(inputs, outputs, 3, stride)


class Focus(nn.Module):
    """Halves the resolution by stacking the four 2×2 pixel phases as channels."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.conv = Conv(12, outputs, 3)

    def forward(self, images: Tensor) -> Tensor:
        blocks = images.unflatten(3, (-1, 2)).unflatten(2, (-1, 2))
        return self.conv(blocks.permute(0, 2, 4, 5, 3, 1).flatten(3).permute(0, 3, 1, 2))


class DarknetPyramid(nn.Sequential):
    """Images to maps of `width`, twice and four times as many channels, at strides 8, 16, 32."""

    def __init__(self, width: int, *, separable: bool = False) -> None:
        super().__init__()
        w1, w2, w3, w4, w5 = width // 4, width // 2, width, 2 * width, 4 * width

        def down(inputs: int, outputs: int) -> nn.Module:
            return conv3(inputs, outputs, 2, separable=separable)

        def csp(inputs: int, outputs: int, repeats: int = 1, unit: type = nn.Sequential) -> CSP:
            half = outputs // 2
            units = (
                unit(Conv(half, half), conv3(half, half, separable=separable))
                for _ in range(repeats)
            )
            return CSP(inputs, outputs, list(units))

        self.backbone = Stages(
            Focus(w1),
            nn.Sequential(down(w1, w2), csp(w2, w2, 1, Residual)),
            nn.Sequential(down(w2, w3), csp(w3, w3, 3, Residual)),
            nn.Sequential(down(w3, w4), csp(w4, w4, 3, Residual)),
            nn.Sequential(down(w4, w5), SpatialPyramidPool(w5), csp(w5, w5)),
        )
        self.lateral = PerLevel(
            [Slot("c3", w3), Slot("c4", w4), nn.Sequential(Slot("c5", w5), Conv(w5, w4))]
        )
        self.neck = PathAggregation(
            after_up5=Slot("after_up5", w4),
            top_down4=nn.Sequential(csp(2 * w4, w4), Conv(w4, w3)),
            after_up4=Slot("after_up4", w3),
            out3=nn.Sequential(csp(2 * w3, w3), Slot("p3", w3)),
            down3=nn.Sequential(down(w3, w3), Slot("after_down3", w3)),
            out4=nn.Sequential(csp(w4, w4), Slot("p4", w4)),
            down4=nn.Sequential(down(w4, w4), Slot("after_down4", w4)),
            out5=nn.Sequential(csp(w5, w5), Slot("p5", w5)),
        )
        self.pyramid = Slot("pyramid", w3)
