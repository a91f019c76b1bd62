"""Commands that set up and look after a study folder."""

import json
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from railfast import workspace
from railfast.cli.options import DATASET_HELP
from railfast.errors import RailfastError

TEMPLATE = (
    "dvc.yaml",
    "params.yaml",
    "prefect.yaml",
    ".gitignore",
    ".dvcignore",
    ".dvc/config",
    ".dvc/.gitignore",
    ".dvc/by-model.json",
)


def _template_folder() -> Path:
    """A wheel holds these files in flows/template; in a checkout they are at the top."""
    flows = Path(find_spec("flows").origin).parent  # type: ignore[union-attr, arg-type]
    return flows / "template" if (flows / "template").is_dir() else flows.parent


def require_study() -> None:
    if not workspace.PARAMS.exists():
        raise RailfastError("There is no params.yaml here. Go to a study, or make one with `init`.")


def init(
    folder: Annotated[Path, typer.Argument(help="Where the study goes.")],
    data: Annotated[Path | None, typer.Option(help=DATASET_HELP)] = None,
) -> None:
    """Make a study folder, in which `dvc repro` runs."""
    from railfast.data.ingest.source import require_outside, require_source

    if there := [name for name in TEMPLATE if (folder / name).exists()]:
        raise RailfastError(f"{folder} already has {there[0]}. Give a new folder.")
    if not shutil.which("git"):
        raise RailfastError("A study is a git repository, and git is not installed. Install it.")
    params = (_template_folder() / workspace.PARAMS).read_text(encoding="utf-8")
    if data:
        require_source(data)
        require_outside(folder, data)
        inside = data.resolve().is_relative_to(folder.resolve())
        source = data.resolve().relative_to(folder.resolve()) if inside else data.resolve()
        quoted = json.dumps(source.as_posix(), ensure_ascii=False)
        params = params.replace("source: drawn-sample  # or your", f"source: {quoted}  # a")
    (folder / ".dvc").mkdir(parents=True, exist_ok=True)
    for name in TEMPLATE:
        shutil.copyfile(_template_folder() / name, folder / name)
    (folder / workspace.PARAMS).write_text(params, encoding="utf-8")
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    print(f"Made {folder}. Look through its params.yaml, then run `dvc repro` there.")


def record() -> None:
    """Bring MLflow up to date from the study's files, as after `dvc pull` or an outage."""
    require_study()
    if not workspace.SCORES.exists():
        raise RailfastError("There are no results here yet. Run `dvc repro`, or `dvc pull`.")
    from railfast.config import load_params
    from railfast.tracking.study import record_release, record_study
    from railfast.tracking.tracker import surviving_outage

    def fail(message: str) -> None:
        raise RailfastError(message)

    with surviving_outage(fail):
        record_study()
        print(f"MLflow has the study's runs. {record_release(load_params())}")


def clean(
    yes: Annotated[bool, typer.Option("--yes", help="Remove them. Without it, only list.")] = False,
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Half-trained runs too.")
    ] = False,
) -> None:
    """List, or remove, the caches and the runs that the current results do not use."""
    from railfast.storage import read_record
    from railfast.training.housekeeping import removable, remove, size_of

    require_study()
    records = workspace.RUNS.glob(f"*/{workspace.RECORD}")
    sizes = {
        path: size_of(path)
        for path in removable({read_record(r)["fingerprint"] for r in records}, unfinished)
    }
    for path, size in sizes.items():
        print(f"{size / 1e6:9.1f} MB  {path.relative_to(workspace.study_root())}")
    total = f"{sum(sizes.values()) / 1e6:.1f} MB"
    if yes:
        remove(sizes)
    print(f"Removed {total}." if yes else f"`railfast clean --yes` would remove these {total}.")
