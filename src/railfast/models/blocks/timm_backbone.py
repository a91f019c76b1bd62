"""Any timm image model as a backbone, and its ImageNet weights."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from timm.models._efficientnet_blocks import ConvBnAct
from torch import Tensor, nn

from railfast.errors import RailfastError, nearest
from railfast.models.blocks.conv import Conv2d
from railfast.models.catalogue import DEFAULT_BACKBONE
from railfast.models.detector import STRIDES, Normalise

HUB_FILE = "model.safetensors"  # never the pickle beside it

# timm would warn that a backbone has no use for the classifier's weights.
logging.getLogger("timm").setLevel(logging.ERROR)


class TimmBackbone(nn.Module):
    """Images to maps at strides 8, 16 and 32. A map at another stride is resized to fit."""

    net: Any  # timm adds attributes that nn.Module lacks

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.foreign = name, name != DEFAULT_BACKBONE
        self.net = _features_of(name)
        config = self.net.pretrained_cfg
        self.normalise = Normalise(config["mean"], config["std"])
        self.fixed_size = config["input_size"][1:] if config.get("fixed_input_size") else None
        self.channels_last = str(getattr(self.net, "output_fmt", "")).endswith("NHWC")

        strides, widths = self.net.feature_info.reduction(), self.net.feature_info.channels()
        deepest_first = range(len(strides) - 1, -1, -1)
        self.chosen = [min(deepest_first, key=lambda i: abs(strides[i] - s)) for s in STRIDES]
        blocks = getattr(self.net, "blocks", None)
        if isinstance(blocks, nn.Sequential) and _only_widens(blocks[-1]):
            widths[-1] = self.net.blocks[-1][0].conv.in_channels
            blocks[-1] = nn.Identity()
        self.widths = [widths[index] for index in self.chosen]
        for layer in self.net.modules():
            if type(layer) is nn.Conv2d:
                layer.__class__ = Conv2d

    def forward(self, images: Tensor) -> list[Tensor]:
        height, width = images.shape[2:]
        maps = self.net(self.normalise(_resized(images, self.fixed_size or (height, width))))
        maps = [x.permute(0, 3, 1, 2) if self.channels_last else x for x in maps]
        return [
            _resized(maps[index], (height // stride, width // stride))
            for index, stride in zip(self.chosen, STRIDES, strict=True)
        ]

    def fetch_weights(self) -> Path:
        """The published file, from the Hugging Face cache, or else from the hub."""
        source = timm.models.get_pretrained_cfg(self.name)
        repository = source and source.hf_hub_id
        for offline in (True, False):
            with suppress(OSError, ValueError):
                return Path(hf_hub_download(repository or "", HUB_FILE, local_files_only=offline))
        raise RailfastError(
            f"The ImageNet weights of {self.name} could not be fetched. Copy {HUB_FILE} from "
            f"https://huggingface.co/{repository or 'timm'} to this machine, and give its path "
            "as --weights, or under train.weights in params.yaml. Give `scratch` there to train "
            "from random weights, which needs far more photos."
        )

    def read_weights(self, file: Path) -> dict[str, Tensor]:
        """timm knows how each family's published names map onto its feature extractor."""
        source = {"file": str(file), "custom_load": False}
        with torch.random.fork_rng(devices=[]):
            # timm leaves at random what the file lacks, and only that depends on the seed.
            first, second = (
                _features_of(self.name, pretrained=True, pretrained_cfg_overlay=source).state_dict()
                for _ in range(2)
            )
        return {name: tensor for name, tensor in first.items() if tensor.equal(second[name])}


def _features_of(name: str, **options: object) -> nn.Module:
    # An address such as hf-hub:… would make timm go online just to build the model.
    if ":" in name or not timm.is_model(name):
        known = timm.list_pretrained()
        raise RailfastError(f"timm has no model '{name}'. The nearest is '{nearest(name, known)}'.")
    try:
        return timm.create_model(name, features_only=True, **options)  # type: ignore[arg-type]
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise RailfastError(f"timm cannot make or load the backbone '{name}': {cause}") from error


def _only_widens(stage: nn.Module) -> bool:
    """The last 1×1 layer of a MobileNet serves its classifier, not detection."""
    return isinstance(stage, nn.Sequential) and len(stage) == 1 and isinstance(stage[0], ConvBnAct)


def _resized(x: Tensor, size: tuple[int, int]) -> Tensor:
    return x if x.shape[2:] == tuple(size) else F.interpolate(x, size, mode="bilinear")
