"""Scores every run on the same 50 resamples of the test split, and times each model."""

from functools import partial
from typing import Any

import numpy as np
from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from flows.console import say
from railfast import workspace
from railfast.config import load_params
from railfast.data.annotations import Dataset, load_dataset
from railfast.data.detections import as_rows, write_detections
from railfast.data.images import read_image
from railfast.data.loading import DecodedPhotos
from railfast.data.split import SPLITS
from railfast.data.split_files import load_split
from railfast.evaluation.matching import match
from railfast.evaluation.resampling import RESAMPLES, resample_weights, resampled_scores
from railfast.evaluation.speed import measure_fps
from railfast.evaluation.summary import summarise_matches
from railfast.hardware import describe_hardware, pick_device, prepare_process
from railfast.inference.postprocess import REPORTING_CONFIDENCE
from railfast.inference.predictor import Predictor
from railfast.models.registry import count_gflops
from railfast.storage import read_record, write_record
from railfast.tracking.tracker import Tracker
from railfast.training.runs import RECORD

TIMED_FRAMES = 10


def _predictor(name: str) -> Predictor:
    return Predictor.load(workspace.RUNS / name, lambda: load_params().declared)


@task(cache_policy=NO_CACHE, task_run_name="score {name}")
def score_run(name: str, test: Dataset, weights: np.ndarray) -> dict[str, Any]:
    predictor = _predictor(name)
    photos = DecodedPhotos(test, predictor.size, workspace.state("decoded"))
    found = list(predictor.detect(photos.resized()))
    pairs = zip(test.photos, found, strict=True)
    rows = [row for photo, own in pairs for row in as_rows(photo.file, own, test.classes)]
    write_detections(workspace.EVALUATION / f"{name}.json", rows)

    matches = match(test, found)
    resampled = resampled_scores(matches, weights).tolist()
    scores = {**summarise_matches(matches, test), "resampled": resampled}
    return {**read_record(workspace.RUNS / name / RECORD), "test": scores}


@task(cache_policy=NO_CACHE)
def time_models(run_names: dict[str, str], test: Dataset) -> dict[str, dict[str, float]]:
    predictors = {model: _predictor(name) for model, name in run_names.items()}
    photos = test.photos[:TIMED_FRAMES]
    frames = [read_image(test.path(p), max(p.width, p.height))[0] for p in photos]
    detectors = {
        model: partial(predictor.detect_frame, confidence=REPORTING_CONFIDENCE)
        for model, predictor in predictors.items()
    }
    fps = measure_fps(detectors, frames)
    return {
        model: {"fps": fps[model], "gflops": count_gflops(predictor.model, predictor.size)}
        for model, predictor in predictors.items()
    }


@flow
def evaluate() -> None:
    prepare_process()
    study, dataset = load_params().study, load_dataset(workspace.INGESTED)
    split = load_split(workspace.SPLIT, dataset)
    parts = {name: split.part(dataset, name) for name in SPLITS}
    test, groups = parts["test"], [split.groups[index] for index in split.members("test")]
    weights = resample_weights(groups, [photo.has_targets for photo in test.photos])

    quoted: Any = quote(test)  # or Prefect would search every box for futures
    runs = [score_run(name, quoted, weights) for name in read_record(workspace.RUN_ORDER)["runs"]]
    speeds = time_models({run["model"]: run["name"] for run in runs}, quoted)
    runs = [run | speeds[run["model"]] for run in runs]
    sizes = {n: {"photos": len(p.photos), "boxes": p.count_boxes()} for n, p in parts.items()}
    context = {"study": study, "hardware": describe_hardware(pick_device()), "splits": sizes}
    about_split = {"test_groups": len(set(groups)), "split_notes": split.notes}
    write_record(workspace.SCORES, {**context, **about_split, "runs": runs})

    tracker = Tracker()
    for run in runs:
        tracker.record_evaluation(tracker.record_training(workspace.RUNS / run["name"], study), run)
    say(f"Scored {len(runs)} runs on {RESAMPLES} resamples of {len(test.photos)} test photos.")
