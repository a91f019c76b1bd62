"""Exports and registers the winner, then sums the study up."""

import sys
import textwrap
from pathlib import Path

from prefect import flow

from flows.support.console import say
from flows.support.inputs import load_arrangements, load_runs
from railfast import workspace
from railfast.config import load_params
from railfast.hardware import prepare_process
from railfast.reporting.card import model_card
from railfast.reporting.conclusion import conclusion
from railfast.reporting.results import Scores, results_table
from railfast.shipping.release import choose
from railfast.storage import read_record, write_text
from railfast.tracking.study import record_release
from railfast.tracking.tracker import surviving_outage


def _summary(scores: Scores, model: Path) -> str:
    table = results_table(scores)
    points = (textwrap.fill(line, 96, subsequent_indent="  ") for line in conclusion(scores))
    railfast = "uv run railfast" if Path(sys.prefix).parent == Path.cwd() else "railfast"
    lines = [
        *("", f"{table.title}, in per cent ± SD over test sets:", "", table.as_text(), ""),
        *(*points, ""),
        f"  Report    {workspace.REPORT}",
        f"  MLflow    {railfast} ui",
        f"  Use it    {railfast} predict {model} PHOTOS --out found.csv",
    ]
    return "\n".join(lines) + "\n"


@flow
def release() -> None:
    prepare_process()
    params, scores, runs = load_params(), read_record(workspace.SCORES), load_runs()
    if params.release.format == "none":
        # DVC would warn of an empty folder.
        write_text(workspace.RELEASE / "none.txt", "release.format is none in params.yaml.\n")
        say(_summary(scores, workspace.RUNS / "RUN"))
        return
    export, passed_over = choose(
        params, scores, runs, load_arrangements()[0].val, workspace.RELEASE
    )
    write_text(workspace.CARD, model_card(export, scores, passed_over))
    for reason in passed_over:
        say(f"Passed over {reason}")
    cost = f"{export['size_kb']:,} KB, {export['fps']:.3g} FPS"
    say(f"Exported {export['name']} to {workspace.RELEASE}/: {cost}.")
    with surviving_outage(say):
        say(record_release(params))
    say(_summary(scores, workspace.RELEASE))
