"""The time to score a large study from stored detections, verdicts included.

uv run python benchmarks/evaluation.py

24 models × 5 seeds × 1,000 drawn-at-random test photos × 1,000 resamples. The peer is one
pycocotools evaluation of one run, which it would have to repeat for each resample.
"""

import contextlib
import io
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from railfast.data.annotations import Box, Dataset, Photo
from railfast.data.detections import Found, save_found
from railfast.data.formats.coco import as_document
from railfast.evaluation.resampling import ScoredSet
from railfast.evaluation.study import StudyScorer
from railfast.models.catalogue import VARIANTS, find_variant

PHOTOS, BOXES, DETECTIONS, SEEDS, CLASSES = 1000, 4, 30, 5, tuple("abcde")
rng = np.random.default_rng(0)


def random_photos() -> ScoredSet:
    def box(corner: np.ndarray) -> Box:
        return Box(str(rng.choice(CLASSES)), *corner, *corner + rng.uniform(30, 120, 2))

    photos = (
        Photo(f"{i}.jpg", 640, 640, tuple(map(box, rng.uniform(0, 500, (BOXES, 2)))))
        for i in range(PHOTOS)
    )
    return ScoredSet(Dataset(Path(), CLASSES, tuple(photos), defects=CLASSES[1:]), range(PHOTOS))


def random_detections(photos: ScoredSet) -> Found:
    """A good detection of each box, and many weak ones around it."""
    truth, nth = photos.truth, np.tile(np.arange(DETECTIONS), PHOTOS)
    near, good = np.repeat(np.arange(PHOTOS), DETECTIONS) * BOXES + nth % BOXES, nth < BOXES
    boxes = truth.boxes[near] + rng.uniform(-1, 1, (len(near), 4)) * np.where(good, 6, 14)[:, None]
    labels = np.where(good, truth.labels[near], rng.integers(len(CLASSES), size=len(near)))
    return Found(truth.photo[near], boxes, rng.random(len(near)) ** np.where(good, 0.3, 9), labels)


def pycocotools_seconds(photos: ScoredSet, found: Found) -> float:
    sides = found.boxes[:, 2:] - found.boxes[:, :2]
    rows = np.column_stack(
        [found.photo + 1, found.boxes[:, :2], sides, found.scores, found.labels + 1]
    )
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = as_document(photos.dataset)
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(rows), "bbox")
        started = time.perf_counter()
        evaluation.evaluate()
        evaluation.accumulate()
    return time.perf_counter() - started


if __name__ == "__main__":
    views = {"val": random_photos(), "test": random_photos()}
    with TemporaryDirectory() as folder:
        files = {m: [[Path(folder, f"{m}-{seed}")] for seed in range(SEEDS)] for m in VARIANTS}
        for (file,) in (seed for seeds in files.values() for seed in seeds):
            save_found(file, {name: random_detections(view) for name, view in views.items()})
        started = time.perf_counter()
        scorer = StudyScorer({name: [view] for name, view in views.items()}, budget=0.1)
        scored = scorer.score_models(files)
        rows = [scorer.summarise(seeds) for seeds in scored.values()]
        scorer.verdicts([find_variant(name, {}) for name in VARIANTS], scored)
        seconds = time.perf_counter() - started
    peer = pycocotools_seconds(views["test"], random_detections(views["test"]))
    print(f"{len(rows)} models × {SEEDS} seeds in {seconds:.1f} s.")
    print(
        f"A run with its 1,000 resamples takes {seconds / len(rows) / SEEDS / peer:.2f} of the time"
    )
    print(f"of pycocotools with none, which is {peer:.1f} s.")
