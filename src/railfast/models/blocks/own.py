"""A user's own block, in a slot."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from railfast.errors import RailfastError
from railfast.models.catalogue import Module


def _shapes(maps: Any) -> list[Any]:
    return [tuple(x.shape) if isinstance(x, Tensor) else x for x in tree_leaves(maps)]


class OwnBlock(nn.Module):
    """Keeps PyTorch's usual memory layout inside, since `view` fails on channels-last tensors."""

    foreign = True

    def __init__(self, module: Module, channels: int) -> None:
        super().__init__()
        self.address = module.block
        self.file, _, name = module.block.rpartition(":")
        if (folder := str(Path(self.file).resolve().parent)) not in sys.path:
            sys.path.append(folder)
        with self._explaining(f"could not be made as {name}({channels}, **options)"):
            self.block = runpy.run_path(self.file)[name](channels, **module.options)
        if not isinstance(self.block, nn.Module):
            raise RailfastError(f"{self.address} must be a torch.nn.Module.")

    @contextmanager
    def _explaining(self, failure: str) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f" at line {frame.lineno}" for frame in frames if frame.filename == self.file]
            cause = f"{type(error).__name__}{''.join(lines[-1:])}: {error}"
            raise RailfastError(f"{self.address} {failure}. {cause}") from error

    def forward(self, maps: Any) -> Any:
        with self._explaining(f"failed on an input of shape {_shapes(maps)}"):
            # A copy, since other layers read this input too, and the block may work in place.
            copy = tree_map_only(
                Tensor, lambda x: x.clone(memory_format=torch.contiguous_format), maps
            )
            result = self.block(copy)
        if _shapes(result) != _shapes(maps):
            raise RailfastError(
                f"{self.address} turned {_shapes(maps)} into {_shapes(result)}. "
                "A block must return the shape that it is given."
            )
        return tree_map_only(
            Tensor, lambda x: x.contiguous(memory_format=torch.channels_last), result
        )
