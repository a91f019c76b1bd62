"""`railfast train yolo11n` against Ultralytics' YOLO11n: same split, size, epochs and device.

    uv venv PEER && uv pip install -p PEER ultralytics==8.4.190
    uv run python benchmarks/training.py PEER/bin/python DATA SPLIT.csv --epochs 20

Ultralytics (AGPL) stays in its own environment and is only run, offline, as a command. Both train
from scratch, and each whole command is timed, validation included.
"""

import argparse
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from peers import run_peer

from railfast.data.convert import convert
from railfast.data.reading import read_dataset
from railfast.data.split_files import read_split_table
from railfast.hardware import pick_device
from railfast.parallel import core_count
from railfast.storage import read_record


def time_peer(options: argparse.Namespace, folder: Path) -> float:
    dataset, _ = read_dataset(options.data)
    splits = zip(dataset.photos, read_split_table(options.split, dataset)[0], strict=True)
    photos = [replace(photo, given_split=split) for photo, split in splits]
    convert(dataset.with_photos(photos), "yolo", folder / "data")
    program = f"""
import torch, ultralytics
ultralytics.settings.update(sync=False)
model = ultralytics.YOLO("yolo11n.yaml")
model.add_callback("on_train_start", lambda _: torch.set_num_threads({core_count()}))
model.train(data="data/data.yaml", epochs={options.epochs}, imgsz={options.size}, batch=16,
            device="{pick_device().type}", pretrained=False, cache="ram", plots=False,
            project={str(folder)!r})
"""
    started = time.perf_counter()
    run_peer(options.python, ["-c", program], folder)
    return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("python", "data", "split"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--size", type=int, default=320)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        peer = time_peer(options, Path(scratch))
        settings = [
            f"--{key}={getattr(options, key)}" for key in ("data", "split", "epochs", "size")
        ]
        railfast = Path(sys.executable).with_name("railfast")
        command = [railfast, "train", "yolo11n", *settings, "--out=ours"]
        started = time.perf_counter()
        subprocess.run(command, cwd=scratch, check=True, capture_output=True)
        ours = time.perf_counter() - started
        peer_score = pd.read_csv(next(Path(scratch).rglob("results.csv")))["metrics/mAP50-95(B)"]
        our_score = read_record(Path(scratch, "ours/run.json"))["best"]["val_map50_95"]
    print(f"Ultralytics {peer:.0f} s, railfast {ours:.0f} s: {peer / ours:.2f} times as fast")
    print(
        f"Best validation mAP50:95, each by its own scorer: {peer_score.max():.1%}, {our_score:.1%}"
    )
