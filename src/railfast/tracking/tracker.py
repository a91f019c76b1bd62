"""Copies finished work into MLflow. Recording anything twice, or after a crash, updates it."""

import json
import logging
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from railfast.storage import digest, read_record, replacing
from railfast.tracking import store
from railfast.workspace import RECORD, RUN_FILES, state

EXPERIMENT, TUNING_EXPERIMENT = "railfast", "railfast tuning"
# Without this the UI opens on its pages for language models.
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
PARENT = "mlflow.parentRunId"
KEY_LENGTH = 100

# By default a server that is down is retried for minutes.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")


def metric_key(name: str) -> str:
    """A legal MLflow key for a class name. Different names never share one."""
    legal = re.sub(r"[^\w\- ]", "_", name)[:KEY_LENGTH]
    return name if legal == name else f"{legal}.{digest(name)[:6]}"


def run_parameters(record: Mapping[str, Any]) -> dict[str, Any]:
    recipe = dict(record["recipe"])
    return {
        **{key: record[key] for key in ("model", "seed", "start", "data_hash", "precision")},
        **{f"augment.{key}": value for key, value in recipe.pop("augment").items()},
        **{f"slots.{label}": " ".join(m["slots"]) for label, m in record["modules"].items()},
        **recipe,
    }


def run_tags(record: Mapping[str, Any], study: str) -> dict[str, str]:
    return {
        **{key: record[key] for key in ("model", "base", "hardware")},
        "modules": " ".join(record["modules"]) or "none",
        "study": study,
        "data": "synthetic" if record["synthetic"] else "user",
        **({"leaky": "true"} if record["leaky"] else {}),
    }


@contextmanager
def surviving_outage(say: Callable[[str], None]) -> Iterator[None]:
    """Files are the results, so a lost MLflow server must not fail the stage that made them."""
    try:
        yield
    except (MlflowException, SQLAlchemyError, OSError) as error:
        cause = str(error).partition("\n")[0][:100]
        say(f"Not recorded in MLflow ({cause}). Nothing is lost: run `railfast record` later.")


def connect() -> MlflowClient:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    # Two processes that create the database at once leave it broken, and so would a crash.
    with FileLock(state("locks") / "mlflow"):
        if not store.has_store():
            with replacing(store.database()) as scratch:
                MlflowClient(f"sqlite:///{scratch.as_posix()}").search_experiments()
        store.follow_move()
    return MlflowClient(store.tracking_uri())


class Tracker:
    def __init__(self, experiment: str = EXPERIMENT) -> None:
        self.client = connect()
        with FileLock(state("locks") / "mlflow"):
            found = self.client.get_experiment_by_name(experiment)
            if found and found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            location = None if store.own_tracking_uri() else store.artifact_root()
            self.experiment: str = (
                found.experiment_id
                if found
                else self.client.create_experiment(experiment, location, EXPERIMENT_TAGS)
            )

    def find_or_start(
        self, fingerprint: str, name: str, tags: Mapping[str, str], start: int | None = None
    ) -> Run:
        for run in self.client.search_runs(
            [self.experiment], f"tags.fingerprint = '{fingerprint}'"
        ):
            return run
        title = name + " (synthetic)" * (tags.get("data") == "synthetic")
        return self.client.create_run(
            self.experiment, start, {**tags, "fingerprint": fingerprint}, title
        )

    def update(
        self,
        run: Run,
        figures: Mapping[str, float | None] = {},
        parameters: Mapping[str, Any] = {},
        tags: Mapping[str, str] = {},
        curves: Sequence[Metric] = (),
    ) -> None:
        now, known = int(1000 * time.time()), run.data.metrics
        changed = [
            Metric(k, x, now, 0) for k, x in figures.items() if x not in (None, known.get(k))
        ]
        self.client.log_batch(
            run.info.run_id,
            [*curves, *changed],
            [Param(k, str(value)) for k, value in parameters.items() if k not in run.data.params],
            [RunTag(key, value) for key, value in tags.items()],
        )

    def log_dataset(self, run: Run, record: Mapping[str, Any]) -> None:
        name = "synthetic photos" if record["synthetic"] else "user photos"
        source = json.dumps({"uri": record["data_source"]})
        dataset = Dataset(name, record["data_hash"], "local", source)
        self.client.log_inputs(run.info.run_id, [DatasetInput(dataset)])

    def finish(self, run: Run, status: str = "FINISHED", end: int | None = None) -> None:
        if run.info.status == "RUNNING":
            self.client.set_terminated(run.info.run_id, status, end)

    def record_training(self, folder: Path, study: str) -> Run:
        """Parameters, curves, size and weights of the run in `folder`."""
        record = read_record(folder / RECORD)
        history, ended = record["history"], int(1000 * record["finished_at"])
        now = ended - sum(int(1000 * row["seconds"]) for row in history)
        run = self.find_or_start(
            record["fingerprint"], record["name"], run_tags(record, study), now
        )
        if run.info.status == "RUNNING":
            curves = []
            for row in history:
                now += int(1000 * row["seconds"])
                curves += [Metric(k, v, now, row["epoch"]) for k, v in row.items() if k != "epoch"]
            best = {f"best_{k}": record["best"][k] for k in ("epoch", "val_map50", "val_map50_95")}
            sizes = {key: record[key] for key in ("params", "size_kb")}
            self.update(run, best | sizes, run_parameters(record), curves=curves)
            self.log_dataset(run, record)
            for file in RUN_FILES:
                self.client.log_artifact(run.info.run_id, str(folder / file))
            self.finish(run, end=ended)
        return run
