"""Where the MLflow record is kept, and its UI."""

import os
import sys
from pathlib import Path

from railfast.workspace import study_root


def database() -> Path:
    return study_root() / "mlflow.db"


def own_tracking_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri() -> str:
    return own_tracking_uri() or f"sqlite:///{database().as_posix()}"


def has_store() -> bool:
    return bool(own_tracking_uri()) or database().exists()


def ui_command(host: str, port: int) -> tuple[list[str], dict[str, str]]:
    """The command and its environment. MLflow's defaults would take 16 processes and 2.6 GB."""
    options = {
        "--backend-store-uri": tracking_uri(),
        "--host": host,
        "--port": port,
        "--workers": 1,
    }
    options["--uvicorn-opts"] = "--log-level warning"
    arguments = [f"{option}={value}" for option, value in options.items()]
    environment = {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return [sys.executable, "-m", "mlflow", "server", *arguments], environment
