"""Whole training commands, from start-up to the last validation."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmarks.speed.bench import Bench, Row, Timing, times
from benchmarks.speed.photos import SMALL, TWELVE_MEGAPIXELS, drawn_photos
from railfast.data.ingest.convert import convert
from railfast.data.ingest.reading import read_dataset
from railfast.data.splitting.split_files import read_split_table
from railfast.hardware import pick_device
from railfast.storage import read_record

SIZE, PEER_EPOCHS = 320, 100


def as_peer_dataset(bench: Bench, data: Path, split: Path) -> Path:
    dataset, folder = read_dataset(data)[0], bench.fresh(f"peer-{data.name}")
    splits = zip(dataset.photos, read_split_table(split, dataset)[0], strict=True)
    convert(dataset.with_photos(replace(p, given_split=s) for p, s in splits), "yolo", folder)
    return folder / "data.yaml"


def _theirs(bench: Bench, name: str, data: Path, split: Path, epochs: int) -> tuple[Timing, float]:
    settings = {"data": as_peer_dataset(bench, data, split), "device": pick_device().type}
    out = bench.fresh(f"peer-{name}")
    return bench.peer(
        "train", **settings, epochs=epochs, imgsz=SIZE, project=out.parent, name=out.name
    )


def _ours(bench: Bench, name: str, model: str, *options: object) -> tuple[Timing, float]:
    out = bench.fresh(name)
    timing = bench.railfast("train", model, *options, "--size", SIZE, "--out", out)
    return timing, read_record(out / "run.json")["best"]["val_map50_95"]


def _row(work: str, theirs: tuple[Timing, float], ours: tuple[Timing, float]) -> Row:
    cells = (f"{timing}; validation mAP50:95 {score:.1%}" for timing, score in (theirs, ours))
    return Row(work, *cells, times(theirs[0].seconds / ours[0].seconds))


def whole_command(bench: Bench) -> Iterator[Row]:
    options = "--data", bench.data, "--split", bench.split, "--epochs", bench.epochs
    ours = _ours(bench, "yolo11n", "yolo11n", *options)
    theirs = _theirs(bench, "yolo11n", bench.data, bench.split, bench.epochs)
    yield _row(f"Train YOLO11n, {bench.epochs} epochs at {SIZE} px", theirs, ours)


def time_to_accuracy(bench: Bench) -> Iterator[Row]:
    """The peer's default length would take the longest of all, so `train`'s epochs are scaled."""
    options = "--data", bench.data, "--split", bench.split
    timing, score = _ours(bench, "railfast-n", "railfast-n", *options)
    last = pd.read_csv(bench.work / "peer-yolo11n/results.csv").iloc[-1]
    theirs = PEER_EPOCHS * last["time"] / last["epoch"]
    yield Row(
        "Pretrained railfast-n against YOLO11n from scratch, each at its default length",
        f"about {theirs:.0f} s",
        f"{timing}; validation mAP50:95 {score:.1%}",
        times(theirs / timing.seconds),
    )


def large_photos(bench: Bench) -> Iterator[Row]:
    data, epochs = drawn_photos(bench.work, 100, TWELVE_MEGAPIXELS), bench.epochs
    ours = _ours(bench, "large", "yolo11n", "--data", data, "--epochs", epochs)
    theirs = _theirs(bench, "large", data, bench.work / "large/split.csv", epochs)
    yield _row(f"Train on 100 synthetic 12 MP photos, {epochs} epochs", theirs, ours)


def memory_by_photos(bench: Bench) -> Iterator[Row]:
    """What cannot be paged out, while reading the photos and loading an epoch at 640 px."""
    for count in (300, 3000):
        data = drawn_photos(bench.work, count, SMALL)
        root = Path(__file__).parents[2]
        bench.timed("python", "-m", "benchmarks.speed.loading", data, bench.work, folder=root)
        peak = json.loads((bench.work / "last.log").read_text().splitlines()[-1])
        decoded = count * 640 * 640 * 3 / 2**20
        yield Row(f"Load {count:,} photos, {decoded:,.0f} MB decoded", "", f"{peak:,.0f} MB")
