"""What the training loop and the predictor need from any detector."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from railfast.models.blocks.fusion import fuse
from railfast.models.blocks.slot import Slot

STRIDES = (8, 16, 32)


class Targets(NamedTuple):
    """A batch's labelled boxes, padded to one length G of at least 1."""

    boxes: Tensor  # (batch, G, 4), xyxy in input pixels
    labels: Tensor  # (batch, G)
    present: Tensor  # (batch, G), False for padding

    def per_image(self) -> list[tuple[Tensor, Tensor]]:
        """Each image's boxes and labels, without the padding."""
        return [(boxes[real], labels[real]) for boxes, labels, real in zip(*self, strict=True)]


class HeadOutput(NamedTuple):
    """Raw predictions for the A cells of all pyramid levels, in full precision."""

    box: Tensor  # (batch, A, the family's box encoding)
    logits: Tensor  # (batch, A, classes)
    centres: Tensor  # (A, 2), in input pixels
    strides: Tensor  # (A, 1)


def flatten_levels(
    box_maps: Sequence[Tensor], class_maps: Sequence[Tensor], strides: Sequence[int] = STRIDES
) -> HeadOutput:
    centres, cell_strides = [], []
    for level, stride in zip(box_maps, strides, strict=True):
        rows, columns = (torch.arange(side, device=level.device) + 0.5 for side in level.shape[2:])
        centres.append(torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1) * stride)
        cell_strides.append(torch.full_like(centres[-1][..., :1], stride))
    box, logits = (
        torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1).float()
        for maps in (box_maps, class_maps)
    )
    grids = (torch.cat([level.flatten(0, 1) for level in g]) for g in (centres, cell_strides))
    return HeadOutput(box, logits, *grids)


class Detector(nn.Module, ABC):
    """`images` is (batch, 3, H, W), RGB from 0 to 1, with sides that are multiples of 32."""

    needs_nms = True
    loss_is_a_sum = False  # over the batch, and not a mean
    progress = 1.0  # the share of training that is done; the loop sets it

    @abstractmethod
    def losses(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        """The weighted terms, by name; their sum is what training minimises."""

    @abstractmethod
    def predict(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes (batch, A, 4) as xyxy in input pixels, and scores (batch, A, classes)."""

    def slots(self) -> list[Slot]:
        return [module for module in self.modules() if isinstance(module, Slot)]

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def fuse(self) -> None:
        """Fold every BatchNorm that can be folded. The model can no longer be trained."""
        fuse(self.eval())


class DenseDetector[Output](Detector):
    """A detector whose forward pass needs no labels, and predicts for every cell."""

    @abstractmethod
    def forward(self, images: Tensor) -> Output: ...

    @abstractmethod
    def compute_loss(self, output: Output, targets: Targets) -> dict[str, Tensor]: ...

    @abstractmethod
    def decode(self, output: Output) -> tuple[Tensor, Tensor]: ...

    def losses(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        output = self(images)
        with full_precision(images):
            return self.compute_loss(output, targets)

    def predict(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.decode(self(images))


def full_precision(like: Tensor) -> torch.autocast:
    """Half precision is too coarse for pixel coordinates."""
    return torch.autocast(like.device.type, enabled=False)


class Normalise(nn.Module):
    """Shifts and scales each colour, by ImageNet's statistics unless others are given."""

    mean: Tensor
    scale: Tensor

    def __init__(
        self,
        mean: Sequence[float] = (0.485, 0.456, 0.406),
        std: Sequence[float] = (0.229, 0.224, 0.225),
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("scale", 1 / torch.tensor(std).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean).mul_(self.scale)


def as_input(images: Tensor, device: torch.device) -> Tensor:
    """Bytes of shape (batch, H, W, 3) as a detector's input, which is then channels-last."""
    return images.to(device, non_blocking=True).permute(0, 3, 1, 2).float().div_(255)
