"""Scoring stored detections on 1,000 photos, with boxes drawn at random."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.speed.bench import Bench, Row, times
from railfast.data.annotations import Box, Dataset, Photo
from railfast.data.detections import Found, save_found
from railfast.data.formats.coco import as_document
from railfast.evaluation.matching import Truth, match
from railfast.evaluation.metrics import resampled_scores
from railfast.evaluation.resampling import PAPER_RESAMPLES, ScoredSet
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


def resampling(bench: Bench) -> Iterator[Row]:
    """COCO's tools cannot count a photo twice, so all three get each resample's distinct photos."""
    photos = random_photos()
    found, weights = random_detections(photos), photos.weights[1 : 1 + PAPER_RESAMPLES] > 0
    started = time.perf_counter()
    scores = resampled_scores(match(Truth.of(photos.dataset), found), weights)[1]
    seconds = time.perf_counter() - started

    files = {name: bench.work / f"{name}.json" for name in ("truth", "found", "resamples")}
    boxes = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]])
    columns = (
        column.tolist() for column in (found.photo + 1, boxes, found.scores, found.labels + 1)
    )
    keys = ("image_id", "bbox", "score", "category_id")
    contents = (
        as_document(photos.dataset),
        [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)],
        [(np.flatnonzero(row) + 1).tolist() for row in weights],
    )
    for file, content in zip(files.values(), contents, strict=True):
        file.write_text(json.dumps(content))
    for package in ("pycocotools", "hotcoco"):
        theirs = bench.peer("evaluate", package=package, **files)[1]
        np.testing.assert_allclose(scores, theirs["scores"], atol=1e-5)
        cells = f"{theirs['seconds']:.2f} s", f"{seconds:.3f} s", times(theirs["seconds"] / seconds)
        yield Row(f"{PAPER_RESAMPLES} resamples of {PHOTOS:,} photos, against {package}", *cells)


def large_study(bench: Bench) -> Iterator[Row]:
    views, folder = {"val": random_photos(), "test": random_photos()}, bench.fresh("detections")
    files = {m: [[folder / f"{m}-{seed}"] for seed in range(SEEDS)] for m in VARIANTS}
    for (file,) in (seed for seeds in files.values() for seed in seeds):
        save_found(file, {name: random_detections(view) for name, view in views.items()})
    started = time.perf_counter()
    scorer = StudyScorer({name: [view] for name, view in views.items()}, budget=0.1)
    scored = scorer.score_models(files)
    rows = [scorer.summarise(seeds) for seeds in scored.values()]
    scorer.verdicts([find_variant(name, {}) for name in VARIANTS], scored)
    work = f"{len(rows)} models × {SEEDS} seeds × 1,000 resamples, with verdicts"
    yield Row(work, "", f"{time.perf_counter() - started:.0f} s")
