"""The peer's side of parity.py, run in the peer's environment. It imports nothing of railfast."""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torchvision.ops import box_convert

WARM_UP_STEPS = 30

Batch = dict[str, Tensor]
Peer = tuple[nn.Module, Callable[[Batch], Tensor], Callable[[Batch], tuple[Tensor, Tensor]]]


def yolo11n(classes: int) -> Peer:
    from ultralytics import settings
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel

    settings.update(sync=False)
    model = DetectionModel("yolo11n.yaml", nc=classes, verbose=False)
    model.args = get_cfg()

    def losses(batch: Batch) -> Tensor:
        images, present = batch["images"], batch["present"]
        labels = {
            "batch_idx": present.nonzero()[:, 0].float(),
            "cls": batch["labels"][present].float().unsqueeze(1),
            "bboxes": box_convert(batch["boxes"][present].float(), "xyxy", "cxcywh")
            / images.shape[2],
        }
        return model.loss({"img": images, **labels})[0]

    def predict(batch: Batch) -> tuple[Tensor, Tensor]:
        rows = model(batch["images"])[0].mT
        return rows[..., :4], rows[..., 4:]

    return model, losses, predict


def yolox_nano(classes: int) -> Peer:
    from yolox.config import YoloxConfig

    config = YoloxConfig.get_named_config("yolox_nano")
    config.num_classes = classes
    model = config.get_model()

    def losses(batch: Batch) -> Tensor:
        centred = box_convert(batch["boxes"], "xyxy", "cxcywh")
        labels = torch.cat([batch["labels"].unsqueeze(2), centred], 2)
        terms = model(255 * batch["images"].flip(1), labels)
        return torch.stack([terms[name] for name in ("iou_loss", "conf_loss", "cls_loss")])

    def predict(batch: Batch) -> tuple[Tensor, Tensor]:
        rows = model(255 * batch["images"].flip(1))
        return rows[..., :4], rows[..., 4:5] * rows[..., 5:]

    return model, losses, predict


if __name__ == "__main__":
    torch.manual_seed(0)
    build = {"yolo11n": yolo11n, "yolox-nano": yolox_nano}[sys.argv[1]]
    model, losses, predict = build(int(sys.argv[2]))
    batches = {path.stem: load_file(path) for path in sorted(Path().glob("*.batch"))}

    # Untrained weights give nearly one output everywhere, which would hide most mistakes.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 0.5
    optimizer = torch.optim.AdamW(model.train().parameters(), 2e-3)
    for step in range(WARM_UP_STEPS):
        losses(batches[str(step % len(batches))]).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    model.double()
    for batch in batches.values():
        batch |= {key: batch[key].double() for key in ("images", "boxes")}
    with torch.no_grad():
        results = {name: {"losses": losses(batch)} for name, batch in batches.items()}
        save_file(model.eval().state_dict(), "weights.safetensors")
        for name, batch in batches.items():
            boxes, scores = predict(batch)
            found = {"boxes": box_convert(boxes, "cxcywh", "xyxy"), "scores": scores.contiguous()}
            save_file(results[name] | found, f"{name}.result")
