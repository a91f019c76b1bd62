"""Prints the peak of anonymous memory, in MB, over all of `railfast train` but the network."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import psutil

from railfast.cli.training import prepare_data
from railfast.data.augmenting.loading import TrainingBatches
from railfast.hardware import prepare_process
from railfast.recipe import Recipe

samples: list[int] = []


def watch() -> None:
    while True:
        memory = psutil.Process().memory_info()
        samples.append(memory.rss - memory.shared)
        time.sleep(0.05)


data, work = map(Path, sys.argv[1:])
Thread(target=watch, daemon=True).start()
with TemporaryDirectory(dir=work) as out:
    photos = prepare_data(data, data, None, Path(out))
    prepare_process()
    batches = TrainingBatches(photos.train, Recipe(epochs=1), 0, Path(out))
    for step in range(len(batches)):
        batches[step]
print(max(samples) / 2**20)
