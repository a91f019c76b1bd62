"""SSD300 (Liu et al., 2016) and Faster R-CNN (Ren et al., 2015), from torchvision's parts.

Their resizing and final NMS give way to ours. torchvision's class 0 is the background.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models.detection import fasterrcnn_resnet50_fpn, ssd300_vgg16
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import box_iou, roi_align

from railfast.models.catalogue import SSD_SIZE
from railfast.models.detector import Detector, Normalise, Targets, full_precision


def _listed(images: Tensor) -> ImageList:
    return ImageList(images, [(images.shape[2], images.shape[3])] * len(images))


def _as_dicts(targets: Targets) -> list[dict[str, Tensor]]:
    return [{"boxes": boxes, "labels": labels + 1} for boxes, labels in targets.per_image()]


class SSD300(Detector):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.normalise = Normalise()
        self.net = ssd300_vgg16(num_classes=classes + 1, weights_backbone=None)

    def forward(self, images: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The head's outputs, and the priors (8732, 4) in the pixels of `images`."""
        resized = F.interpolate(images, (SSD_SIZE, SSD_SIZE), mode="bilinear")
        maps = list(self.net.backbone(self.normalise(resized)).values())
        output = {name: value.float() for name, value in self.net.head(maps).items()}
        # The priors take their precision from the maps.
        priors = self.net.anchor_generator(_listed(images[:1]), [m[:1, :1].float() for m in maps])
        return output, priors[0]

    def losses(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        output, priors = self(images)
        wanted, nothing = _as_dicts(targets), torch.full((len(priors),), -1, device=priors.device)
        with full_precision(images):
            matches = [
                self.net.proposal_matcher(box_iou(boxes, priors)) if len(boxes) else nothing
                for boxes in (image["boxes"] for image in wanted)
            ]
            terms = self.net.compute_loss(wanted, output, [priors] * len(images), matches)
        return {"box": terms["bbox_regression"], "class": terms["classification"]}

    def predict(self, images: Tensor) -> tuple[Tensor, Tensor]:
        output, priors = self(images)
        boxes = [self.net.box_coder.decode_single(row, priors) for row in output["bbox_regression"]]
        return torch.stack(boxes), output["cls_logits"].softmax(-1)[..., 1:]


def _to_float(_layer: nn.Module, _inputs: Any, output: Any) -> Any:
    return torch.utils._pytree.tree_map(Tensor.float, output)


def _pooled_from_every_level(pool: Any, maps: dict[str, Tensor], proposals: list[Tensor]) -> Tensor:
    """Traced, torchvision's pooling would keep the example's count of boxes at each level."""
    own_level = pool.map_levels(proposals).view(-1, 1, 1, 1)
    levels = enumerate(zip(pool.featmap_names, pool.scales, strict=True))
    first, *others = (
        roi_align(maps[name], proposals, pool.output_size, scale, pool.sampling_ratio)
        * (own_level == level).float()
        for level, (name, scale) in levels
    )
    return sum(others, first)


class FasterRCNN(Detector):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.normalise = Normalise()
        self.net = fasterrcnn_resnet50_fpn(num_classes=classes + 1, weights_backbone=None)
        # Anchors and boxes take their precision from these layers' outputs.
        for layer in (self.net.backbone, self.net.rpn.head, self.net.roi_heads.box_predictor):
            layer.register_forward_hook(_to_float)

    def losses(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        listed, wanted = _listed(images), _as_dicts(targets)
        maps = self.net.backbone(self.normalise(images))
        proposals, first = self.net.rpn(listed, maps, wanted)
        _, second = self.net.roi_heads(maps, proposals, listed.image_sizes, wanted)
        return {name.removeprefix("loss_"): term for name, term in (first | second).items()}

    def predict(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """A proposal has a box for each class, so each becomes a row with one score."""
        listed, heads = _listed(images), self.net.roi_heads
        maps = self.net.backbone(self.normalise(images))
        proposals, _ = self.net.rpn(listed, maps)
        pooled = heads.box_roi_pool(maps, proposals, listed.image_sizes)
        if torch.jit.is_tracing():  # with the scales that the call above has worked out
            pooled = _pooled_from_every_level(heads.box_roi_pool, maps, proposals)
        logits, deltas = heads.box_predictor(heads.box_head(pooled))
        boxes = heads.box_coder.decode(deltas, proposals)[:, 1:]
        scores = logits.softmax(-1)[:, 1:, None] * torch.eye(
            logits.shape[1] - 1, device=logits.device
        )
        if len(proposals) == 1:  # as in an export, where their number must stay open
            return boxes.flatten(0, 1)[None], scores.flatten(0, 1)[None]
        counts = [len(own) for own in proposals]
        boxes, scores = (
            nn.utils.rnn.pad_sequence(list(rows.split(counts)), batch_first=True).flatten(1, 2)
            for rows in (boxes, scores)
        )
        return boxes, scores
