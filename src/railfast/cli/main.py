"""The entry point."""

import typer

from railfast.cli import datasets, detectors, scoring, services, shipping, study
from railfast.startup import entry_point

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
    with entry_point():
        app()
