"""Trains one model at 320 px through the CLI, and scores the test part once.

    uv run python benchmarks/accuracy.py MODEL DATA OUT [OPTIONS OF railfast train]

Without --split, the split is railfast's own.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

from railfast.storage import read_record


def railfast(*words: object) -> bytes:
    return subprocess.check_output(["railfast", *map(str, words)])


if __name__ == "__main__":
    model, data, out, *options = sys.argv[1:]
    started, found = time.perf_counter(), Path(out, "detections.json")
    railfast("train", model, "--data", data, "--out", out, "--size=320", *options)
    seconds = time.perf_counter() - started
    railfast("predict", out, data, "--conf=0.001", "--out", found)
    test = json.loads(railfast("score", data, found, "--split", Path(out, "split.csv"), "--json"))
    run = read_record(Path(out, "run.json"))
    print(
        f"{Path(out).name}: {len(run['history'])} epochs in {seconds:.0f} s on {run['hardware']};",
        "validation {val_map50:.1%}, {val_map50_95:.1%};".format(**run["best"]),
        "test {map50:.1%} ± {map50_sd:.1%}, {map50_95:.1%} ± {map50_95_sd:.1%}".format(**test),
        f"on {test['images']} photos",
    )
