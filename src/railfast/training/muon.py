"""Muon (Jordan et al., 2024): momentum, orthogonalised for each weight matrix.

PyTorch's own takes no convolution weights. This one also handles equal shapes in one batch.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ITERATIONS = 5
ADAM_UPDATE_RMS = 0.2  # matching it lets one learning rate serve both (Liu et al., 2025)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push every singular value of each matrix in (N, rows, columns) towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)

    def step_matrix(gram: Tensor) -> Tensor:
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal(dim1=1, dim2=2).add_(a)
        return polynomial

    if x.dtype != torch.float32 or x.shape[2] < 2 * x.shape[1]:
        for _ in range(ITERATIONS):
            x = step_matrix(x @ x.mT) @ x
        return x
    # The same steps, taken on the small Gram matrix alone. Half precision is too coarse for it.
    gram = x @ x.mT
    total = step = step_matrix(gram)
    for _ in range(ITERATIONS - 1):
        gram = step @ gram @ step
        step = step_matrix(gram)
        total = step @ total
    return total @ x


def _as_matrix(weight: Tensor) -> Tensor:
    """A view of a convolution weight in either memory layout, with one row per output."""
    return (weight if weight.is_contiguous() else weight.permute(0, 2, 3, 1)).view(len(weight), -1)


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]], lr: float, precision: torch.dtype) -> None:
        super().__init__(groups, {"lr": lr})
        self.precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            self._update(group)

    def _update(self, group: dict[str, Any]) -> None:
        weights = [weight for weight in group["params"] if weight.grad is not None]
        if not weights:
            return
        by_shape = defaultdict(list)
        for weight in weights:
            by_shape[_as_matrix(weight).shape].append(weight)
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        gradients = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, MOMENTUM)
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        for shape, alike in by_shape.items():
            updates = torch.stack([_as_matrix(weight.grad) for weight in alike])
            length = group["lr"] * ADAM_UPDATE_RMS * max(shape) ** 0.5
            moves = orthogonalise(updates.to(self.precision)).float().contiguous() * length
            torch._foreach_sub_(list(map(_as_matrix, alike)), moves.unbind())
