"""Named places in a detector where a block can be added."""

from torch import nn


class Slot(nn.Sequential):
    """The identity, or `default`, until blocks are put in; they then run in the order given."""

    def __init__(self, name: str, channels: int, default: nn.Module | None = None) -> None:
        super().__init__()
        self.name, self.channels = name, channels
        if default is not None:
            self.add_module("default", default)

    def put(self, label: str, block: nn.Module) -> None:
        self._modules.pop("default", None)
        self.add_module(label, block)
