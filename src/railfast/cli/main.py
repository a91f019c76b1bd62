"""The entry point."""

import os
import sys

import typer

from railfast.cli import datasets, detectors, scoring, services, shipping, study
from railfast.startup import compact_heap_in_new_processes, entry_point

app = typer.Typer(
    help="Train, compare and run railway fastener-defect detectors. "
    "`dvc repro` runs a whole study; these commands do one thing each.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    study.init,
    datasets.audit,
    datasets.convert,
    datasets.split,
    detectors.models,
    detectors.train,
    shipping.predict,
    scoring.score,
    shipping.export,
    shipping.inspect,
    shipping.serve,
    services.ui,
    services.deploy,
    study.record,
    study.clean,
):
    app.command()(command)


def main() -> None:
    if sys.argv[1:2] == ["train"] and compact_heap_in_new_processes():
        os.execv(sys.executable, sys.orig_argv)
    with entry_point():
        app()
