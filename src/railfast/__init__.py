"""Train, compare and run railway fastener-defect detectors."""

from importlib import import_module
from os import PathLike
from typing import Any

from railfast.privacy import switch_off_telemetry

switch_off_telemetry()


def load(model: str | PathLike[str]) -> Any:
    """A predictor for a run folder, an export, or an address like `models:/railfast@champion`."""
    return import_module("railfast.api").load(model)
