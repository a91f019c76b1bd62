"""Time and peak memory of reading, auditing and splitting drawn photos, as their number grows.

    uv run python benchmarks/scale.py FOLDER --photos 150 1500 --width 4032

The photos are written to FOLDER and reused. Sensor-like noise gives a 12 MP one a phone photo's
file size, which is what decoding time depends on. The yardstick, in the same run, is OpenCV
decoding the same files in full on all cores.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from railfast.data.annotations import Photo
from railfast.data.formats import yolo
from railfast.data.sample.fastener import STATES
from railfast.data.sample.scene import SIDE, draw_scene
from railfast.parallel import map_threads

DECODED_FOR_YARDSTICK = 100


def make_photos(folder: Path, count: int, width: int) -> None:
    size = width, width * 3 // 4
    noise = np.random.default_rng(0).integers(0, 14, (*size[::-1], 3), np.uint8)

    def draw(index: int) -> None:
        path = folder / f"{index:06}.jpg"
        if not path.exists():
            pixels, boxes = draw_scene((1, index))
            labels = yolo.format_photo(Photo("", SIDE, SIDE, tuple(boxes)), STATES)
            path.with_suffix(".txt").write_text(labels)
            cv2.imwrite(str(path), cv2.add(cv2.resize(pixels[..., ::-1], size), noise))

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "classes.txt").write_text("\n".join(STATES))
    list(map_threads(draw, range(count)))


def timed(*arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes of one railfast command."""
    started = time.perf_counter()
    command = [Path(sys.executable).with_name("railfast"), *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"railfast {arguments[0]} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, nargs="+", default=[150, 1500])
    parser.add_argument("--width", type=int, default=4032)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    for count in options.photos:
        folder = options.folder / f"{count}-at-{options.width}"
        make_photos(folder, count, options.width)
        files = sorted(folder.glob("*.jpg"))[:DECODED_FOR_YARDSTICK]
        started = time.perf_counter()
        list(map_threads(lambda file: cv2.imread(str(file)).shape, files))
        decoding = (time.perf_counter() - started) / len(files) * count
        megabytes = np.mean([file.stat().st_size for file in files]) / 1e6
        print(f"{count} photos of {megabytes:.2f} MB; decoding them in full takes {decoding:.1f} s")
        with TemporaryDirectory() as out:
            for command in (("audit", folder), ("split", folder, "--out", Path(out, "split.csv"))):
                seconds, peak = timed(*command)
                print(f"  {command[0]}: {seconds:.1f} s ({seconds / decoding:.2f}×), {peak:.0f} MB")
