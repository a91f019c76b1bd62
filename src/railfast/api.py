"""Opening a model from Python."""

from os import PathLike
from pathlib import Path

from railfast.inference.exported import MANIFEST, load_export
from railfast.inference.predictor import Predictor
from railfast.models.catalogue import Modules


def declared_modules() -> Modules:
    """Those of the study in the current folder, if there is one."""
    from railfast.config import load_params
    from railfast.workspace import PARAMS

    return load_params().declared if PARAMS.exists() else {}


def load(model: str | PathLike[str]) -> Predictor:
    """`model` is a run folder, an export, or an address such as `models:/railfast@champion`.

    Only what that kind needs is imported, so an export runs without PyTorch and MLflow.
    """
    if str(model).startswith("models:/"):
        from railfast.tracking.registry import load_registered

        return load_registered(str(model))
    if (Path(model) / MANIFEST).exists():
        return load_export(Path(model))
    from railfast.hardware import prepare_process
    from railfast.inference.pytorch import load_run

    prepare_process()
    return load_run(Path(model), declared_modules)
