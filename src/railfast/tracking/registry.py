"""Released models in MLflow's registry, and which of them is the champion."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

import railfast
from railfast.errors import RailfastError
from railfast.inference.exported import MANIFEST, load_export
from railfast.inference.predictor import Predictor
from railfast.storage import digest, read_record
from railfast.tracking.store import has_store, tracking_uri
from railfast.tracking.tracker import Tracker, connect

NAME, ALIAS, RELEASE_EXPERIMENT = "railfast", "champion", "railfast releases"
CHAMPION = f"models:/{NAME}@{ALIAS}"
PACKAGE = Path(railfast.__file__).parent


@contextmanager
def fetched(address: str) -> Iterator[Path]:
    """The export behind a registry address. The code that is stored with it is not run."""
    if not has_store():
        raise RailfastError(f"There is no mlflow.db here to find {address} in. Go to its study.")
    connect()
    mlflow.set_tracking_uri(tracking_uri())
    with TemporaryDirectory() as scratch:
        try:
            mlflow.artifacts.download_artifacts(address, dst_path=scratch)
            manifest = next(Path(scratch).rglob(MANIFEST))
        except (MlflowException, StopIteration) as error:
            raise RailfastError(f"{address} is not a released model: {error}") from error
        yield manifest.parent


def load_registered(address: str) -> Predictor:
    with fetched(address) as folder:
        return load_export(folder)


def _save_as_pyfunc(export: Path, threshold: float, folder: Path) -> None:
    numbers = (ColSpec("double", name) for name in ("score", "x1", "y1", "x2", "y2"))
    signature = ModelSignature(
        Schema([ColSpec("binary", "image")]),
        Schema([ColSpec("long", "image"), ColSpec("string", "label"), *numbers]),
        ParamSchema([ParamSpec("conf", "double", threshold)]),
    )
    requirements = (export / "requirements.txt").read_text().split()
    with warnings.catch_warnings(action="ignore"):
        mlflow.pyfunc.save_model(
            folder,
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"export": str(export)},
            signature=signature,
            code_paths=[str(PACKAGE)],
            pip_requirements=[*requirements, f"mlflow=={version('mlflow')}"],
        )


def _register(tracker: Tracker, export: Path, card: str) -> str:
    """The export's version number. Registering it again changes nothing."""
    manifest, client = read_record(export / MANIFEST), tracker.client
    fingerprint = digest(manifest)[:12]
    if not client.search_registered_models(f"name = '{NAME}'"):
        client.create_registered_model(NAME)
    for known in client.search_model_versions(f"name = '{NAME}' and tag.export = '{fingerprint}'"):
        return str(known.version)

    tags = {key: manifest[key] for key in ("model", "format", "data_hash")}
    tags |= {
        "data": "synthetic" if manifest["synthetic"] else "user",
        "run": manifest["fingerprint"],
    }
    run = tracker.find_or_start(fingerprint, f"{manifest['name']} export", tags)
    with TemporaryDirectory() as scratch:
        _save_as_pyfunc(export, manifest["threshold"], Path(scratch, "model"))
        client.log_artifacts(run.info.run_id, str(Path(scratch, "model")), "model")
    scores = {
        f"val_{key}": manifest["validation"][key] for key in ("map50", "map50_95", "defect_recall")
    }
    tracker.update(run, scores | {"size_kb": manifest["size_kb"]})
    tracker.finish(run)
    source, tags["export"] = f"{run.info.artifact_uri}/model", fingerprint
    return str(
        client.create_model_version(NAME, source, run.info.run_id, tags, description=card).version
    )


def promote(export: Path, card: str, champion_stays: Callable[[Path], Any]) -> str:
    """Register `export`, and make it the champion unless `champion_stays` gives a reason."""
    tracker = Tracker(RELEASE_EXPERIMENT)
    number = _register(tracker, export, card)
    current: Mapping[str, Any] = tracker.client.get_registered_model(NAME).aliases
    if str(current.get(ALIAS, number)) != number:
        with fetched(CHAMPION) as champion:
            if reason := champion_stays(champion):
                holder = f"Version {current[ALIAS]} stays champion"
                return f"Registered as version {number}. {holder}: {reason}."
    tracker.client.set_registered_model_alias(NAME, ALIAS, number)
    return f"Registered as version {number}, which is {CHAMPION}."
