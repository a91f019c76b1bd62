"""Runs each trained model once on every set of photos, stores what it finds, and times it."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from flows.support.console import say
from flows.support.inputs import load_arrangements, load_leaky_arrangement, load_runs, views_of
from railfast import workspace
from railfast.api import declared_modules
from railfast.config import Params, load_params
from railfast.data.annotations import Dataset, dataset_record, load_dataset
from railfast.data.augmenting.conditions import WORSENED, worsened
from railfast.data.augmenting.loading import DecodedPhotos
from railfast.data.detections import Found, save_found
from railfast.data.ingest.external import read_external
from railfast.data.ingest.source import opened_source
from railfast.evaluation.resampling import ScoredSet
from railfast.evaluation.speed import frames_of, measure_speed
from railfast.hardware import describe_hardware, pick_device, prepare_process
from railfast.inference.postprocess import REPORTING_CONFIDENCE
from railfast.inference.pytorch import load_run
from railfast.models.registry import count_gflops
from railfast.models.weights import load_weights
from railfast.storage import digest, file_digest, source_digest, write_record

DETECTING_SOURCE = ("inference", "data/augmenting/conditions.py", "data/detections.py")


@task(cache_policy=NO_CACHE, task_run_name="detect {name}")
def detect_with(name: str, views: Mapping[str, Dataset]) -> None:
    run = workspace.RUNS / name
    contents = {view: [photo.digest for photo in own.photos] for view, own in views.items()}
    key = digest([file_digest(run / workspace.WEIGHTS), contents, source_digest(*DETECTING_SOURCE)])
    stored = workspace.state("detections") / f"{key}.safetensors"
    if not stored.exists():
        predictor, found = load_run(run, declared_modules), {}
        for view, dataset in views.items():
            photos = DecodedPhotos(dataset, predictor.size, workspace.state("decoded")).resized()
            if view in WORSENED:
                photos = (
                    p._replace(pixels=worsened(p.pixels, *WORSENED[view], i))
                    for i, p in enumerate(photos)
                )
            found[view] = Found.of(predictor.detect(photos))
        save_found(stored, found)
    shutil.copyfile(stored, workspace.DETECTIONS / f"{name}.safetensors")


@task(cache_policy=NO_CACHE)
def time_models(runs: Sequence[Mapping[str, Any]], photos: Dataset) -> None:
    folders = {run["model"]: workspace.RUNS / run["name"] for run in runs if not run["leaky"]}
    detectors = {
        model: partial(
            load_run(folder, declared_modules).detect_frame, confidence=REPORTING_CONFIDENCE
        )
        for model, folder in folders.items()
    }
    speeds = measure_speed(detectors, frames_of(photos))
    for model, folder in folders.items():
        network, description = load_weights(folder, declared_modules)
        speeds[model]["gflops"] = count_gflops(network, description.size)
    write_record(workspace.SPEEDS, {"hardware": describe_hardware(pick_device()), "models": speeds})


@contextmanager
def _external(params: Params) -> Iterator[ScoredSet | None]:
    if not (source := params.evaluate.external):
        yield None
        return
    own = load_dataset(workspace.INGESTED)
    with opened_source(workspace.located(source)) as root:
        dataset, groups, notes = read_external(
            root, source, own, params.data.classes, params.split.burst_seconds
        )
        write_record(
            workspace.EXTERNAL, {**dataset_record(dataset), "groups": groups, "notes": notes}
        )
        say(f"External dataset: {' '.join(notes)}")
        yield ScoredSet(dataset, groups)


@flow
def detect() -> None:
    prepare_process()
    params, runs, folds = load_params(), load_runs(), load_arrangements()
    workspace.DETECTIONS.mkdir(parents=True, exist_ok=True)
    with _external(params) as external:
        for fold in folds + ([load_leaky_arrangement()] if params.evaluate.leakage else []):
            views = views_of([fold], params.evaluate.conditions, external)
            # Quoted, or Prefect would search every box for futures.
            photos: Any = quote({view: own.dataset for view, (own,) in views.items()})
            for run in runs:
                if run["tag"] == fold.tag:
                    detect_with(run["name"], photos)
    time_models(quote(runs), quote(folds[0].test))  # type: ignore[call-overload]
    say(f"Stored the detections of {len(runs)} runs, and timed each model.")
