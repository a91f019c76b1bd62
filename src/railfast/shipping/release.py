"""Picks the best model on validation whose export keeps within the user's limits."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from railfast import workspace
from railfast.config import Params, ReleaseSettings
from railfast.data.annotations import Dataset
from railfast.errors import RailfastError
from railfast.evaluation.speed import frames_of, measure_speed
from railfast.inference.exported import MANIFEST, load_export
from railfast.inference.predictor import Predictor
from railfast.shipping.export import ExportOptions, export, validate
from railfast.storage import read_record

Record = Mapping[str, Any]


def speed_of(predictor: Predictor, val: Dataset) -> dict[str, float]:
    detect = partial(predictor.detect_frame, confidence=predictor.threshold)
    return measure_speed({"": detect}, frames_of(val))[""]


def broken_limits(measured: Record, limits: ReleaseSettings) -> Iterator[str]:
    if limits.min_fps and measured["fps"] < limits.min_fps:
        yield f"it runs at {measured['fps']:.3g} FPS"
    if limits.max_size_kb and measured["size_kb"] > limits.max_size_kb:
        yield f"it takes {measured['size_kb']:,} KB"
    if (
        limits.min_defect_recall
        and (recall := measured["defect_recall"] or 0) < limits.min_defect_recall
    ):
        yield f"it catches {recall:.1%} of defects within the false-alarm budget"


def _candidates(scores: Record, runs: Sequence[Record]) -> Iterator[Record]:
    """Models by their mean over seeds, each with its best run. Leaky runs belong to no model."""
    key = f"val_{scores['metric']}"
    for row in sorted(scores["models"], key=lambda row: -row[key]):
        yield max((run for run in runs if run["name"] in row["runs"]), key=lambda r: r["best"][key])


def choose(
    params: Params, scores: Record, runs: Sequence[Record], val: Dataset, out: Path
) -> tuple[dict[str, Any], list[str]]:
    """Exports the winner to `out`. Returns its facts, and why any better ones were passed over."""
    limits, passed_over = params.release, []
    options = ExportOptions(
        limits.format, limits.int8, val.defects, params.evaluate.budget, val.root
    )
    for run in _candidates(scores, runs):
        try:
            manifest = export(workspace.RUNS / run["name"], out, options, lambda: params.declared)
        except RailfastError as error:
            passed_over.append(f"{run['model']}: {error}")
            continue
        measured = manifest | manifest["validation"] | speed_of(load_export(out), val)
        if not (broken := list(broken_limits(measured, limits))):
            return measured, passed_over
        passed_over.append(f"{run['model']}: {', and '.join(broken)}.")
        shutil.rmtree(out)
    headline = f"No model meets the limits under `release` in params.yaml; see {workspace.REPORT}."
    raise RailfastError("\n  ".join([headline, *passed_over]))


def why_champion_stays(champion: Path, challenger: Path, params: Params, val: Dataset) -> str:
    """Empty if it does not. The champion is scored afresh, on the same validation photos."""
    predictor, metric = load_export(champion), params.evaluate.metric
    size = {"size_kb": read_record(champion / MANIFEST)["size_kb"]}
    measured = validate(predictor, val, params.evaluate.budget) | speed_of(predictor, val) | size
    theirs, ours = measured[metric], read_record(challenger / MANIFEST)["validation"][metric]
    if ours > theirs or any(broken_limits(measured, params.release)):
        return ""
    return f"it scores {theirs:.1%} on these validation photos, against {ours:.1%}"
