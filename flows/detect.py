"""Runs each trained model once on every set of photos, stores what it finds, and times it."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import batched, tee
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from flows.support.console import say
from flows.support.inputs import load_arrangements, load_leaky_arrangement, load_runs, views_of
from flows.support.plan import runs_to_train
from flows.support.workers import Job, worker_pool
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
from railfast.inference.predictor import Predictor
from railfast.inference.pytorch import load_run
from railfast.models.registry import count_gflops
from railfast.models.weights import load_weights
from railfast.storage import digest, file_digest, source_digest, write_record
from railfast.training.runs import Run

DETECTING_SOURCE = ("inference", "data/augmenting/conditions.py", "data/detections.py")
RUNS_TOGETHER = 8
FEW_RUNS = 16  # would not repay the start of workers

Views = Mapping[str, Dataset]


class Team:
    """Where some runs' detections go, and the photos they share. No dataclass, as `Job` is none."""

    def __init__(self, stores: Mapping[str, Path], views: Views) -> None:
        self.stores, self.views = stores, views


def _store_of(run: Run, views: Views) -> Path:
    contents = {view: [photo.digest for photo in own.photos] for view, own in views.items()}
    weights = file_digest(workspace.RUNS / run.name / workspace.WEIGHTS)
    key = digest([weights, contents, source_digest(*DETECTING_SOURCE)])
    return workspace.state("detections") / f"{key}.safetensors"


def _found_by_each(predictors: Sequence[Predictor], view: str, dataset: Dataset) -> list[Found]:
    photos = DecodedPhotos(dataset, predictors[0].size, workspace.state("decoded")).resized()
    if view in WORSENED:
        photos = (
            p._replace(pixels=worsened(p.pixels, *WORSENED[view], i)) for i, p in enumerate(photos)
        )
    # They take turns, so that each photo is made once and soon let go.
    shared = zip(predictors, tee(photos, len(predictors)), strict=True)
    by_photo = list(zip(*(predictor.detect(own) for predictor, own in shared), strict=True))
    return list(map(Found.of, zip(*by_photo, strict=True)))


@task(cache_policy=NO_CACHE, task_run_name="detect with {job.run.name} and others")
def detect_together(job: Job, team: Team) -> None:
    with job.on_this_worker():
        predictors = [load_run(workspace.RUNS / name, declared_modules) for name in team.stores]
        found = {view: _found_by_each(predictors, view, own) for view, own in team.views.items()}
        for index, store in enumerate(team.stores.values()):
            save_found(store, {view: each[index] for view, each in found.items()})


def _detect_all(runs: Sequence[Run], views: Mapping[str, Views], params: Params) -> None:
    """`views` is by the runs' tags."""
    stores = {run.name: _store_of(run, views[run.tag]) for run in runs}
    pending = [run for run in runs if not stores[run.name].exists()]
    teams = [
        (members[0], Team({run.name: stores[run.name] for run in members}, views[tag]))
        for tag in views
        for members in batched((r for r in pending if r.tag == tag), RUNS_TOGETHER, strict=False)
    ]
    if len(pending) > FEW_RUNS:
        with worker_pool(pending, params.compute) as (pool, _, jobs):
            tasks = ({"job": jobs[first.name], "team": team} for first, team in teams)
            for future in [pool.submit(detect_together, given) for given in tasks]:
                future.result()
    else:
        for first, team in teams:
            detect_together(Job(first, None), team)
    for name, store in stores.items():
        shutil.copyfile(store, workspace.DETECTIONS / f"{name}.safetensors")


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
    leaky = [load_leaky_arrangement()] if params.evaluate.leakage else []
    with _external(params) as external:
        views = {
            fold.tag: {
                view: own.dataset
                for view, (own,) in views_of([fold], params.evaluate.conditions, external).items()
            }
            for fold in folds + leaky
        }
        _detect_all(list(runs_to_train(params, tuned={})), views, params)
    time_models(quote(runs), quote(folds[0].test))  # type: ignore[call-overload]
    say(f"Stored the detections of {len(runs)} runs, and timed each model.")
