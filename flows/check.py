"""Validates params.yaml, and stamps each stage with its settings, outside files and code.

DVC reruns a stage when its stamp changes. This runs on every `dvc repro`, so it is no flow and
imports nothing heavy.
"""

from pathlib import Path
from typing import Any

from railfast import workspace
from railfast.config import DRAWN_SAMPLE, load_params
from railfast.data.source import list_files, require_source
from railfast.errors import RailfastError
from railfast.models.catalogue import find_variant
from railfast.storage import digest, source_digest, write_record

READING = ("data", "parallel.py", "storage.py")
TRAINING = (*READING, "models", "training", "evaluation", "inference", "hardware.py", "config.py")


def _listing(key: str, path: Path) -> str:
    """Changes whenever a file in `path` is added, removed or written."""
    if not path.exists():
        raise RailfastError(f"params.yaml: {key}: {path} does not exist. Correct the path.")
    for folder in workspace.REWRITTEN_FOLDERS:
        ours, theirs = folder.resolve(), path.resolve()
        if theirs.is_relative_to(ours) or ours.is_relative_to(theirs):
            raise RailfastError(
                f"params.yaml: {key}: {path} overlaps {folder}, which the pipeline rewrites. "
                "Keep your files in a folder of their own."
            )
    files = [path / file for file in list_files(path)] if path.is_dir() else [path]
    stats = ((file, file.stat()) for file in files if file.exists())
    return digest([(str(f.relative_to(path)), s.st_size, s.st_mtime_ns) for f, s in stats])


def check() -> None:
    params = load_params()
    study, split = params.resolved, params.split
    photos = None
    if params.data.source != DRAWN_SAMPLE:
        photos = _listing("data.source", params.data.path)
        require_source(params.data.path)
    tables = {"split.table": split.table, "split.keep": split.keep}
    recipe = [study.recipe.model_dump(), study.photos_seen]
    starts = {
        model: _listing("train.weights", start) if isinstance(start, Path) else start
        for model, start in params.train.weights.items()
    }
    search = [*recipe, starts, params.bases, study.trials]
    variants = [find_variant(model, params.declared).as_record() for model in study.models]

    inputs: dict[str, tuple[Any, tuple[str, ...]]] = {
        "ingest": ([params.data.model_dump(mode="json"), photos], READING),
        "split": (
            [
                split.model_dump(mode="json"),
                [_listing(key, path) for key, path in tables.items() if isinstance(path, Path)],
            ],
            READING,
        ),
        "augment": ([*recipe, study.copies], READING),
        "tune": (search, TRAINING),
        "train": ([*search, study.seeds, variants], TRAINING),
        "evaluate": (params.study, (*TRAINING, "tracking")),
        "report": (None, ("reporting", "evaluation")),
    }
    for stage, (settings, code) in inputs.items():
        flow = Path(__file__).with_name(f"{stage}.py").read_text(encoding="utf-8")
        stamp = {"settings": settings, "code": digest([flow, source_digest(*code)])}
        write_record(workspace.STAMPS / f"{stage}.json", stamp)
