"""Validates params.yaml, and stamps each stage with its settings, outside files and code.

DVC reruns a stage when its stamp changes. This runs on every `dvc repro`, so it is no flow and
imports nothing heavy.
"""

from pathlib import Path
from typing import Any

from railfast import workspace
from railfast.config import DRAWN_SAMPLE, Params, load_params
from railfast.data.ingest.source import list_files, require_source
from railfast.errors import RailfastError
from railfast.models.catalogue import find_variant
from railfast.storage import digest, file_digest, read_record, source_digest, write_record
from railfast.tracking.store import follow_move

READING = ("data", "parallel.py", "storage.py")
SCORING = (*READING, "evaluation", "inference")
TRAINING = (*SCORING, "models", "training", "hardware.py", "config.py", "recipe.py")
SHARED_FLOW_CODE = ("support/inputs", "support/plan")


def _files(key: str, path: Path) -> dict[str, Path]:
    located = workspace.located(path)
    if not located.exists():
        raise RailfastError(f"params.yaml: {key}: {path} does not exist. Correct the path.")
    for folder in workspace.REWRITTEN_FOLDERS:
        ours, theirs = folder.resolve(), located.resolve()
        if theirs.is_relative_to(ours) or ours.is_relative_to(theirs):
            raise RailfastError(
                f"params.yaml: {key}: {path} overlaps {folder}, which the pipeline rewrites. "
                "Keep your files in a folder of their own."
            )
    if located.is_file():
        return {"": located}
    return {str(name): located / name for name in list_files(located) if (located / name).exists()}


def _listing(key: str, path: Path) -> str:
    """Changes whenever a file of a dataset is added, removed or written."""
    stats = {name: file.stat() for name, file in _files(key, path).items()}
    require_source(workspace.located(path))
    return digest([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()])


def _contents(key: str, value: Any) -> Any:
    if not isinstance(value, Path):
        return value
    return [file_digest(file) for file in _files(key, value).values()]


def _ingest_settings(params: Params) -> list[Any]:
    settings, source = params.data.model_dump(mode="json"), Path(params.data.source)
    if params.data.source == DRAWN_SAMPLE:
        return [settings]
    stamp = workspace.STAMPS / "ingest.json"
    if not workspace.located(source).exists() and stamp.exists() and workspace.INGESTED.exists():
        earlier: list[Any] = read_record(stamp)["settings"]
        if earlier[0] == settings:  # as in a colleague's clone
            print(
                f"{source} is not on this machine, so the photos in {workspace.INGESTED} are used."
            )
            return earlier
    return [settings, _listing("data.source", source)]


def check() -> None:
    params = load_params()
    follow_move()
    study, split, evaluate = params.resolved, params.split, params.evaluate
    recipe = [study.recipe.model_dump(), study.photos_seen]
    starts = {
        name: _contents("train.weights", start) for name, start in params.train.weights.items()
    }
    searched, trained = (
        [find_variant(model, params.declared).as_record() for model in models]
        for models in (params.tuned_models, study.models)
    )
    external = evaluate.external and [
        _listing("evaluate.external", evaluate.external),
        split.burst_seconds,
    ]
    tables = [_contents(f"split.{key}", getattr(split, key)) for key in ("table", "keep")]

    inputs: dict[str, tuple[Any, tuple[str, ...]]] = {
        "ingest": (_ingest_settings(params), READING),
        "split": ([split.model_dump(mode="json"), tables, evaluate.budget], READING),
        "augment": ([*recipe, study.copies, bool(evaluate.leakage)], READING),
        "tune": ([*recipe, starts, searched, study.trials, study.space.varied()], TRAINING),
        "train": ([*recipe, starts, trained, study.seeds, evaluate.leakage], TRAINING),
        "detect": ([evaluate.conditions, external], TRAINING),
        "evaluate": ([params.study, evaluate.model_dump(mode="json")], SCORING),
        "report": (None, ("reporting", "tracking")),
        "release": (params.release.model_dump(), ("shipping", "inference", "reporting/card.py")),
    }
    for stage, (settings, code) in inputs.items():
        flows = (Path(__file__).parent / f"{name}.py" for name in (stage, *SHARED_FLOW_CODE))
        texts = [flow.read_text(encoding="utf-8") for flow in flows]
        stamp = {"settings": settings, "code": digest([texts, source_digest(*code)])}
        write_record(workspace.STAMPS / f"{stage}.json", stamp)
    for left_by_a_crash in workspace.STAMPS.glob(".*"):
        left_by_a_crash.unlink()
