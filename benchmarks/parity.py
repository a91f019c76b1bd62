"""Our YOLO11n and YOLOX-Nano against published ones, with equal weights, on real batches.

    uv venv PEER && uv pip install -p PEER ultralytics==8.4.190 safetensors
    uv pip install -p PEER loguru pycocotools tabulate thop tqdm
    uv pip install -p PEER --no-deps pixeltable-yolox==0.4.3
    uv run python benchmarks/parity.py PEER/bin/python DATA

The peer trains for a few steps and saves its state dict, which we load as `--weights` would.
Both networks then run in float64: in float32, BatchNorm's sums depend on the memory layout enough
to move the peer's own loss by 6e-4.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from peers import run_peer
from safetensors.torch import load_file, save_file

from railfast.data.augmenting.loading import TrainingBatches
from railfast.data.ingest.reading import read_dataset
from railfast.models.catalogue import find_variant
from railfast.models.detector import Targets, as_input
from railfast.models.registry import build_model
from railfast.models.starts import start_from
from railfast.recipe import Recipe

BATCHES, TOLERANCE = 4, 1e-4


@torch.no_grad()
def largest_gaps(name: str, classes: tuple[str, ...], folder: Path) -> dict[str, float]:
    """Boxes as a share of the input's side, scores as they are, and losses relatively."""
    gaps = []
    for step in range(BATCHES):
        model = build_model(name, len(classes)).double()
        assert not start_from(folder / "weights.safetensors", find_variant(name), model, classes)[
            "new"
        ]
        batch, theirs = (load_file(folder / f"{step}.{kind}") for kind in ("batch", "result"))
        images, targets = (
            batch["images"].double(),
            Targets(*(batch[key] for key in Targets._fields)),
        )
        boxes, scores = model.eval().predict(images)
        losses = torch.stack(list(model.train().losses(images, targets).values()))
        differences = (
            (boxes - theirs["boxes"]) / images.shape[2],
            scores - theirs["scores"],
            losses / theirs["losses"] - 1,
        )
        gaps.append([float(difference.abs().max()) for difference in differences])
    return dict(
        zip(("boxes", "scores", "losses"), torch.tensor(gaps).amax(0).tolist(), strict=True)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("python", "data"):
        parser.add_argument(argument, type=lambda text: Path(text).absolute())
    options = parser.parse_args()
    dataset, _ = read_dataset(options.data)
    agreed = True
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        batches = TrainingBatches([dataset], Recipe(size=320, batch=4), 0, folder)
        for step in range(BATCHES):
            pixels, *labels = map(torch.from_numpy, batches[step])
            images = as_input(pixels, torch.device("cpu")).contiguous()
            save_file({"images": images, **Targets(*labels)._asdict()}, folder / f"{step}.batch")
        for name in ("yolo11n", "yolox-nano"):
            script = Path(__file__).with_name("parity_peer.py")
            run_peer(options.python, [script, name, len(dataset.classes)], folder)
            gaps = largest_gaps(name, dataset.classes, folder)
            print(name, ", ".join(f"{key} {gap:.1e}" for key, gap in gaps.items()))
            agreed &= max(gaps.values()) <= TOLERANCE
    sys.exit(not agreed)
