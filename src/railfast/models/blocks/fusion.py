"""Folding BatchNorm into the convolution before it, for inference."""

from itertools import pairwise

from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from railfast.models.blocks.conv import TwoBranchConv


def normalised_pairs(parent: nn.Module) -> list[tuple[str, str]]:
    """The names of each child convolution and of the BatchNorm declared next after it."""
    return [
        (first, second)
        for (first, conv), (second, norm) in pairwise(parent.named_children())
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
    ]


def fuse(module: nn.Module) -> None:
    # In code that we have not read, layers need not run in the order that they are declared.
    if getattr(module, "foreign", False):
        return
    for child in module.children():
        fuse(child)
    for first, second in normalised_pairs(module):
        conv, norm = getattr(module, first), getattr(module, second)
        setattr(module, first, fuse_conv_bn_eval(conv, norm))
        setattr(module, second, getattr(norm, "act", nn.Identity()))  # timm's include one
    if isinstance(module, TwoBranchConv):
        module.merge_branches()
