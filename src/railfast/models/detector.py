"""What the training loop and the predictor need from any detector."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from railfast.models.blocks.conv import Conv
from railfast.models.blocks.slot import Slot

STRIDES = (8, 16, 32)


class Targets(NamedTuple):
    """A batch's labelled boxes, padded to one length G of at least 1."""

    boxes: Tensor  # (batch, G, 4), xyxy in input pixels
    labels: Tensor  # (batch, G)
    present: Tensor  # (batch, G), False for padding


class HeadOutput(NamedTuple):
    """Raw predictions for the A cells of all pyramid levels, in full precision."""

    box: Tensor  # (batch, A, the family's box encoding)
    logits: Tensor  # (batch, A, classes)
    centres: Tensor  # (A, 2), in input pixels
    strides: Tensor  # (A, 1)


def flatten_levels(box_maps: Sequence[Tensor], class_maps: Sequence[Tensor]) -> HeadOutput:
    centres, strides = [], []
    for level, stride in zip(box_maps, STRIDES, strict=True):
        rows, columns = (torch.arange(side, device=level.device) + 0.5 for side in level.shape[2:])
        centres.append(torch.cartesian_prod(rows, columns).flip(1) * stride)
        strides.append(torch.full_like(centres[-1][:, :1], stride))
    box, logits = (
        torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1).float()
        for maps in (box_maps, class_maps)
    )
    return HeadOutput(box, logits, torch.cat(centres), torch.cat(strides))


class Detector(nn.Module, ABC):
    @abstractmethod
    def forward(self, images: Tensor) -> HeadOutput:
        """`images` is (batch, 3, H, W), RGB from 0 to 1, with sides that are multiples of 32."""

    @abstractmethod
    def compute_loss(self, output: HeadOutput, targets: Targets) -> dict[str, Tensor]:
        """The weighted terms, by name; their sum is what training minimises."""

    @abstractmethod
    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        """Boxes (batch, A, 4) as xyxy in input pixels, and scores (batch, A, classes)."""

    def slots(self) -> list[Slot]:
        return [module for module in self.modules() if isinstance(module, Slot)]

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def fuse(self) -> None:
        """Fold every BatchNorm that can be folded. The model can no longer be trained."""
        self.eval()
        for module in list(self.modules()):
            if isinstance(module, Conv):
                module.fuse()


def as_input(images: Tensor, device: torch.device) -> Tensor:
    """Bytes of shape (batch, H, W, 3) as a detector's input, which is then channels-last."""
    return images.to(device, non_blocking=True).permute(0, 3, 1, 2).float().div_(255)
