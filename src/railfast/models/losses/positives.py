"""The cells that an assigner chose, as tensors whose shapes do not depend on the data."""

from typing import NamedTuple

import torch
from torch import Tensor

from railfast.models.detector import HeadOutput, Targets


class Positives(NamedTuple):
    """K entries per image, enough for every positive; spare ones have `quality` 0."""

    cells: Tensor  # (batch, K), distinct within an image
    boxes: Tensor  # (batch, K, 4), the labelled box that each cell must predict
    labels: Tensor  # (batch, K)
    quality: Tensor  # (batch, K), the soft class target
    real: Tensor  # (batch, K), False for spare entries

    def take(self, per_cell: Tensor) -> Tensor:
        """(batch, A, N) to (batch, K, N)."""
        return _rows(per_cell, self.cells)

    def class_targets(self, logits: Tensor) -> Tensor:
        """Shaped like `logits`: each positive's quality at its class, and 0 elsewhere."""
        places = self.cells * logits.shape[2] + self.labels
        return torch.zeros_like(logits).flatten(1).scatter(1, places, self.quality).view_as(logits)


def _rows(table: Tensor, index: Tensor) -> Tensor:
    return table.gather(1, index.unsqueeze(2).expand(-1, -1, table.shape[2]))


def of_own_class(per_class: Tensor, targets: Targets) -> Tensor:
    """(batch, A, classes) to (batch, G, A): each cell's value for each box's class."""
    return _rows(per_class.mT, targets.labels)


def cells_inside(output: HeadOutput, targets: Targets) -> Tensor:
    """(batch, G, A): whether a cell's centre is strictly inside a box."""
    x, y = output.centres.unbind(1)
    x1, y1, x2, y2 = targets.boxes.unsqueeze(2).unbind(-1)
    return (x > x1) & (x < x2) & (y > y1) & (y < y2) & targets.present.unsqueeze(2)


def settle_contests(claims: Tensor, merit: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's box (batch, A) and whether it has one, from (batch, G, A) claims.

    A cell claimed more than once goes to the box of greatest merit, claimant or not.
    """
    claimants = claims.sum(1)
    owner = torch.where(claimants > 1, merit.max(1).indices, claims.max(1).indices)
    return owner, claimants > 0


def collect(
    owner: Tensor, positive: Tensor, quality: Tensor, targets: Targets, per_box: int
) -> Positives:
    """Gather the positive cells. `quality` is (batch, G, A)."""
    room = min(owner.shape[1], per_box * targets.labels.shape[1])
    cells = positive.float().topk(room, sorted=False).indices
    real, box_index = positive.gather(1, cells), owner.gather(1, cells)
    own_quality = quality.gather(1, owner.unsqueeze(1)).squeeze(1).gather(1, cells)
    boxes, labels = _rows(targets.boxes, box_index), targets.labels.gather(1, box_index)
    return Positives(cells, boxes, labels, own_quality * real, real)
