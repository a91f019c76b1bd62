"""What a flow run shows in the Prefect UI."""

import os

from prefect.artifacts import create_link_artifact, create_markdown_artifact

from railfast.reporting.results import Scores, headline_tables
from railfast.tracking.store import own_tracking_uri


def publish_results(scores: Scores) -> None:
    create_markdown_artifact("\n".join(t.as_markdown() for t in headline_tables(scores)), "results")
    own = own_tracking_uri() or ""
    local = os.environ.get("RAILFAST_MLFLOW_UI", "http://127.0.0.1:5000")
    server = (own if own.startswith("http") else local).rstrip("/")
    create_link_artifact(f"{server}/#/experiments", "The study's runs in MLflow", "mlflow")
