"""Writes the report, its tables and its figures, and brings MLflow up to date."""

from prefect import flow

from flows.support.artifacts import publish_results
from flows.support.console import say
from flows.support.inputs import load_runs
from railfast import workspace
from railfast.data.annotations import load_dataset
from railfast.reporting.page import write_report
from railfast.storage import read_record
from railfast.tracking.study import record_study
from railfast.tracking.tracker import surviving_outage


@flow
def report() -> None:
    scores, audit, tuned = map(read_record, (workspace.SCORES, workspace.AUDIT, workspace.TUNED))
    write_report(scores, load_runs(), audit, tuned, load_dataset(workspace.INGESTED))
    publish_results(scores)
    with surviving_outage(say):
        record_study()
    say(f"Wrote {workspace.REPORT}.")
