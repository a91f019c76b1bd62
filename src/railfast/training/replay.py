"""A training step as a CUDA graph.

A small detector's step is thousands of short kernels, and launching them one by one from Python
takes several times as long as running them.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from railfast.models.catalogue import BLOCKS, FAMILIES, Variant

Losses = dict[str, Tensor]

ROOM_TO_SPARE = 2  # times the most boxes in a photo so far, since more need a new recording


def can_replay(variant: Variant) -> bool:
    """A graph repeats kernels and no Python, so a block that we do not know is left out of one."""
    known = all(module.block in BLOCKS for module in variant.modules.values())
    return known and FAMILIES[variant.base].fixed_step


def has_memory_for_a_graph() -> bool:
    """A graph keeps its step's memory to itself, and validation needs some too."""
    return torch.cuda.mem_get_info()[0] > torch.cuda.memory_reserved()


class RecordedStep:
    """`learn` must have run once, on a batch like this one. Recording it changes no weight."""

    def __init__(
        self, learn: Callable[[Tensor, Sequence[Tensor]], Losses], batch: Sequence[Tensor]
    ) -> None:
        images, *labels = (tensor.cuda() for tensor in batch)
        self.room = ROOM_TO_SPARE * labels[0].shape[1]
        self.images, self.rate = images, torch.zeros((), device="cuda")
        self.labels = [t.new_zeros(len(t), self.room, *t.shape[2:]) for t in labels]
        self.graph = torch.cuda.CUDAGraph()
        # The loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
            self.losses = learn(self.rate, [self.images, *self.labels])

    def fits(self, batch: Sequence[Tensor]) -> bool:
        return batch[1].shape[1] <= self.room

    def __call__(self, rate: float, batch: Sequence[Tensor]) -> Losses:
        self.rate.fill_(rate)
        self.images.copy_(batch[0], non_blocking=True)
        for padded, given in zip(self.labels, batch[1:], strict=True):
            padded.zero_()[:, : given.shape[1]] = given.cuda(non_blocking=True)
        self.graph.replay()
        return {name: loss.clone() for name, loss in self.losses.items()}
