"""Where the MLflow record is kept, and its UI."""

import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from railfast.workspace import study_root

# MLflow stores absolute addresses in these columns.
_ADDRESSES = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def database() -> Path:
    return study_root() / "mlflow.db"


def artifact_root() -> str:
    return (study_root() / "mlruns").as_uri()


def own_tracking_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri() -> str:
    return own_tracking_uri() or f"sqlite:///{database().as_posix()}"


def has_store() -> bool:
    return bool(own_tracking_uri()) or database().exists()


def follow_move() -> None:
    """If the study folder has moved, point its record at the artifacts' new place."""
    if own_tracking_uri() or not database().exists():
        return
    with closing(sqlite3.connect(database(), timeout=60)) as connection, connection:
        query = "select distinct artifact_location from experiments where name like 'railfast%'"
        for old in {row[0] for row in connection.execute(query)} - {artifact_root()}:
            for table, column in _ADDRESSES:
                change = f"update {table} set {column} = replace({column}, ?, ?)"
                connection.execute(change, (old, artifact_root()))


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
