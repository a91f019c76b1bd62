"""Copies finished runs into MLflow. Recording a run twice updates it."""

import json
import logging
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param

from railfast.models.weights import WEIGHTS
from railfast.storage import digest, read_record
from railfast.tracking.store import own_tracking_uri, tracking_uri
from railfast.training.runs import RECORD
from railfast.workspace import state, study_root

EXPERIMENT, TUNING_EXPERIMENT = "railfast", "railfast tuning"
# Without this the UI opens on its pages for language models.
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
KEY_LENGTH = 100


def metric_key(name: str) -> str:
    """A legal MLflow key for a class name. Different names never share one."""
    legal = re.sub(r"[^\w\- ]", "_", name)[:KEY_LENGTH]
    return name if legal == name else f"{legal}.{digest(name)[:6]}"


def _parameters(record: Mapping[str, Any]) -> dict[str, Any]:
    recipe = dict(record["recipe"])
    return {
        **{key: record[key] for key in ("model", "seed", "start", "data_hash", "precision")},
        **{f"augment.{key}": value for key, value in recipe.pop("augment").items()},
        **{f"slots.{label}": " ".join(m["slots"]) for label, m in record["modules"].items()},
        **recipe,
    }


class Tracker:
    def __init__(self, experiment: str = EXPERIMENT) -> None:
        logging.getLogger("mlflow").setLevel(logging.WARNING)
        # Two processes that create the database at once leave it broken.
        with FileLock(state("locks") / "mlflow"):
            self.client = MlflowClient(tracking_uri())
            found = self.client.get_experiment_by_name(experiment)
            if found and found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            location = None if own_tracking_uri() else (study_root() / "mlruns").as_uri()
            self.experiment: str = (
                found.experiment_id
                if found
                else self.client.create_experiment(experiment, location, EXPERIMENT_TAGS)
            )

    def record_training(self, folder: Path, study: str, name: str | None = None) -> str:
        """Parameters, curves, size and weights of the run in `folder`. Returns its MLflow id."""
        record = read_record(folder / RECORD)
        query = f"tags.fingerprint = '{record['fingerprint']}'"
        for existing in self.client.search_runs([self.experiment], query):
            if existing.info.status == "FINISHED":
                return str(existing.info.run_id)
            self.client.delete_run(existing.info.run_id)  # its recording was cut short

        data = "synthetic" if record["synthetic"] else "user"
        tags = {
            **{key: record[key] for key in ("fingerprint", "model", "hardware")},
            "modules": " ".join(record["modules"]) or "none",
            "study": study,
            "data": data,
        }
        title = (name or record["name"]) + (" (synthetic)" if record["synthetic"] else "")
        history, ended = record["history"], int(1000 * record["finished_at"])
        now = ended - int(1000 * sum(row["seconds"] for row in history))
        run_id: str = self.client.create_run(self.experiment, now, tags, title).info.run_id

        curves = []
        for row in history:
            now += int(1000 * row["seconds"])
            curves += [Metric(k, v, now, row["epoch"]) for k, v in row.items() if k != "epoch"]
        parameters = [Param(key, str(value)) for key, value in _parameters(record).items()]
        self.client.log_batch(run_id, curves, parameters)
        best = {
            f"best_{key}": record["best"][key] for key in ("epoch", "val_map50", "val_map50_95")
        }
        self._log_figures(run_id, best | {key: record[key] for key in ("params", "size_kb")})
        source = json.dumps({"uri": record["data_folder"]})
        dataset = Dataset(f"{data} photos", record["data_hash"], "local", source)
        self.client.log_inputs(run_id, [DatasetInput(dataset)])
        for file in (WEIGHTS, RECORD):
            self.client.log_artifact(run_id, str(folder / file))
        self.client.set_terminated(run_id, end_time=ended)
        return run_id

    def record_evaluation(self, run_id: str, run: Mapping[str, Any]) -> None:
        test = run["test"]
        figures = {
            **{f"test_{key}": test[key] for key in ("map50", "map50_95")},
            **{f"test_ap50/{metric_key(name)}": ap for name, ap in test["ap50"].items()},
            **{key: run[key] for key in ("fps", "gflops")},
        }
        self._log_figures(run_id, figures)

    def _log_figures(self, run_id: str, figures: Mapping[str, float]) -> None:
        now = int(1000 * time.time())
        self.client.log_batch(run_id, [Metric(k, value, now, 0) for k, value in figures.items()])
