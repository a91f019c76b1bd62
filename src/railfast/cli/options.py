"""Arguments and behaviour that several commands share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from railfast.errors import RailfastError

if TYPE_CHECKING:
    from pydantic import BaseModel

    from railfast.data.ingest.problems import Problems

DATASET_HELP = "A folder or zip of photos with YOLO, VOC, COCO or LabelMe labels."
DatasetPath = Annotated[Path, typer.Argument(help=DATASET_HELP)]
SplitTable = Annotated[Path | None, typer.Option(help="A CSV of `file` and `split`.")]
Defects = Annotated[list[str] | None, typer.Option(help="A class that is a defect. Repeat it.")]
Budget = Annotated[float | None, typer.Option(min=1e-9, help="The false alarms allowed per photo.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]


def remark(text: str) -> None:
    """Say something that is not the command's result."""
    typer.echo(text, err=True)


def synthetic_mark(synthetic: bool) -> str:
    return " (synthetic data)" if synthetic else ""


def stop_or_warn(problems: Problems, source: Path) -> None:
    from railfast.data.ingest.problems import digest_of

    problems.raise_errors(source)
    if problems:
        remark("\n".join([f"Warnings for {source}:", *digest_of(problems, per_kind=3)]))


def require_new_folder(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise RailfastError(f"{path} already holds something. Give a new or empty folder.")


def require_suffix(path: Path, suffixes: Iterable[str]) -> None:
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise RailfastError(f"--out {path} must be a file that ends in {' or '.join(suffixes)}.")


@contextmanager
def explaining(settings: type[BaseModel]) -> Iterator[None]:
    """Report options that do not validate as params.yaml's would be."""
    from pydantic import ValidationError

    from railfast.explaining import explain

    try:
        yield
    except ValidationError as error:
        raise RailfastError("\n".join(explain(error, settings))) from None
