"""The other commands, each on a small input and on one ten times as large."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2

from benchmarks.serving import post_until, served
from benchmarks.speed.bench import Bench, Row, times
from benchmarks.speed.photos import SMALL, drawn_photos
from benchmarks.speed.prediction import FORMATS
from railfast.parallel import map_threads
from railfast.storage import read_record

HTTP_SECONDS = 8


def dataset_commands(bench: Bench) -> Iterator[Row]:
    """The yardstick is OpenCV decoding the same files on all cores."""
    for count in (300, 3000):
        data = drawn_photos(bench.work, count, SMALL)
        started = time.perf_counter()
        list(map_threads(lambda file: cv2.imread(str(file)).shape, data.glob("*.jpg")))
        decoding = time.perf_counter() - started
        commands = {
            "audit": (),
            "split": ("--out", bench.fresh("split") / "split.csv"),
            "convert": ("--to=coco", "--out", bench.fresh("converted")),
        }
        for command, options in commands.items():
            timing = bench.railfast(command, data, *options)
            cells = f"decoding: {decoding:.1f} s", str(timing), times(decoding / timing.seconds)
            yield Row(f"`{command}`, {count:,} synthetic photos", *cells)


def _video(bench: Bench, frames: int) -> Path:
    """A few photos, scrolling past."""
    photos = sorted(bench.data.rglob("*.jpg"))[:16]
    strip = cv2.vconcat([cv2.resize(cv2.imread(str(photo)), SMALL) for photo in photos])
    file = bench.work / f"{frames}.mp4"
    writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*"mp4v"), 25, SMALL)
    for top in range(0, 15 * frames, 15):
        writer.write(strip[top : top + SMALL[1]])
    writer.release()
    return file


def shipping_commands(bench: Bench) -> Iterator[Row]:
    for name, kind in (("railfast-n", "onnx"), ("railfast-n", "int8"), ("yolo11n", "int8")):
        out = bench.fresh(f"{name}-{kind}-as-trained")
        timing = bench.railfast("export", bench.work / name, *FORMATS[kind], "--out", out)
        scores = "{map50_95:.1%} against {pytorch_map50_95:.1%}, with {kept_in_floats} in floats"
        scores = scores.format(**read_record(out / "railfast.json")["validation"])
        yield Row(f"`export` {name}, {kind}", "", f"{timing}; {scores}")
    model = bench.work / "railfast-n-int8-as-trained"
    defect = f"--defect={read_record(model / 'railfast.json')['classes'][-1]}"
    for frames in (60, 600):
        video = _video(bench, frames)
        commands = {
            "predict": ("--out=found.json",),
            "inspect": (defect, "--out", bench.fresh("inspection")),
        }
        for command, options in commands.items():
            timing = bench.railfast(command, model, video, *options)
            yield Row(f"`{command}`, a video of {frames} frames", "", str(timing))
    photo = next(bench.data.rglob("*.jpg")).read_bytes()
    with served(model) as (address, _):
        for clients in (1, 10):
            until = time.monotonic() + HTTP_SECONDS
            with ThreadPoolExecutor(clients) as pool:
                replies = [pool.submit(post_until, address, photo, until) for _ in range(clients)]
            rate = sum(own.result()[200] for own in replies) / HTTP_SECONDS
            yield Row(f"`serve`, {clients} at a time", "", f"{rate:.0f} a second")
