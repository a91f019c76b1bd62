"""Writes the results table and the HTML report."""

from prefect import flow

from flows.console import say
from railfast import workspace
from railfast.reporting.page import render_report
from railfast.reporting.results import leader, result_rows, table_for_people, write_data_files
from railfast.reporting.terminal import text_table
from railfast.storage import read_record, write_text


@flow
def report() -> None:
    scores, audit, tuned = map(read_record, (workspace.SCORES, workspace.AUDIT, workspace.TUNED))
    rows, page = result_rows(scores["runs"]), workspace.REPORTS / "report.html"
    sheets = {
        "Photos and their labels": workspace.CONTACT_SHEET,
        "Augmented training examples": workspace.AUGMENT_PREVIEW,
    }
    write_data_files(rows, workspace.REPORTS)
    write_text(page, render_report(scores, audit, tuned, sheets))

    best = leader(rows)["model"]
    data = "the synthetic sample" if rows[0]["data"] == "synthetic" else "your photos"
    say(
        f"\nTest results on {data}, in per cent (± SD over resampled test sets):\n\n"
        f"{text_table(table_for_people(rows))}\n\n"
        f"Highest on validation: {best}. Differences are not tested for significance.\n"
        f"  Report    {page}\n"
        f"  MLflow    uv run railfast ui\n"
        f"  Use it    uv run railfast predict {workspace.RUNS / best}-seed0 PHOTOS --out out.csv\n"
    )
