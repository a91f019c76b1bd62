"""RT-DETR-R18 (Zhao et al., CVPR 2024), from transformers, with its Hungarian loss."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import box_convert
from transformers import RTDetrConfig, RTDetrForObjectDetection, RTDetrResNetConfig

from railfast.models.detector import Detector, Targets, full_precision

SMALLEST_SIDE = 128  # a smaller input has fewer cells than there are queries
TERMS = {"class": "loss_vfl", "box": "loss_giou", "l1": "loss_bbox"}


def _padded(images: Tensor) -> tuple[Tensor, Tensor]:
    """Also the padded width and height, twice over: the model's boxes are fractions of them."""
    height, width = (max(side, SMALLEST_SIDE) for side in images.shape[2:])
    padded = F.pad(images, (0, width - images.shape[3], 0, height - images.shape[2]))
    return padded, images.new_tensor([width, height, width, height])


class RTDETR(Detector):
    needs_nms = False

    def __init__(self, classes: int) -> None:
        super().__init__()
        resnet18 = {
            "depths": [2, 2, 2, 2],
            "hidden_sizes": [64, 128, 256, 512],
            "layer_type": "basic",
            "out_indices": [2, 3, 4],
        }
        settings = {
            "backbone_config": RTDetrResNetConfig.from_dict(resnet18),
            "freeze_backbone_batch_norms": False,
            "encoder_in_channels": [128, 256, 512],
            "hidden_expansion": 0.5,
            "decoder_layers": 3,
            "num_labels": classes,
        }
        self.net = RTDetrForObjectDetection(RTDetrConfig.from_dict(settings))

    def losses(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        images, extent = _padded(images)
        labels = [
            {"boxes": box_convert(boxes / extent, "xyxy", "cxcywh"), "class_labels": labels}
            for boxes, labels in targets.per_image()
        ]
        output = self.net.model(images, labels=labels)
        logits, boxes = output.intermediate_logits, output.intermediate_reference_points
        if not torch.isfinite(boxes.sum() + logits.sum()):  # the matcher would raise
            return dict.fromkeys(TERMS, boxes.sum() + logits.sum())
        with full_precision(images):
            logits, boxes = logits.float(), boxes.float()
            _, terms, _ = self.net.loss_function(
                *(logits[:, -1], labels, images.device, boxes[:, -1], self.net.config),
                outputs_class=logits,
                outputs_coord=boxes,
                enc_topk_logits=output.enc_topk_logits.float(),
                enc_topk_bboxes=output.enc_topk_bboxes.float(),
                denoising_meta_values=output.denoising_meta_values,
            )
        # Each term also comes once per decoder layer, and again for the denoising queries.
        return {
            name: torch.stack([term for key, term in terms.items() if key.startswith(prefix)]).sum()
            for name, prefix in TERMS.items()
        }

    def predict(self, images: Tensor) -> tuple[Tensor, Tensor]:
        images, extent = _padded(images)
        output = self.net(images)
        return box_convert(output.pred_boxes, "cxcywh", "xyxy") * extent, output.logits.sigmoid()
