"""The report as one self-contained HTML file."""

from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path
from statistics import mean
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from railfast.data.problems import Problem, digest_of
from railfast.evaluation.resampling import RESAMPLES
from railfast.reporting import figures
from railfast.reporting.results import by_model, leader, per_cent, result_rows, table_for_people


def _embedded(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def render_report(
    scores: Mapping[str, Any],
    audit: Mapping[str, Any],
    tuned: Mapping[str, Any],
    sheets: Mapping[str, Path],
) -> str:
    """`sheets` maps a caption to a JPEG."""
    runs, rows = by_model(scores["runs"]), result_rows(scores["runs"])
    first = scores["runs"][0]
    classes = list(first["test"]["ap50"])
    charts = {
        "Accuracy against speed": figures.accuracy_against_speed(rows, first["synthetic"]),
        "Validation score by epoch": figures.validation_curves(runs, first["synthetic"]),
    }
    templates = Environment(
        loader=PackageLoader("railfast.reporting", "."), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["per_cent"] = per_cent
    return templates.get_template("report.html").render(
        scores=scores,
        audit=audit,
        problems=digest_of((Problem(**problem) for problem in audit["problems"]), per_kind=3),
        tuned=tuned,
        first=first,
        resamples=RESAMPLES,
        leader=leader(rows),
        table=table_for_people(rows),
        classes=classes,
        class_scores={
            model: [mean(run["test"]["ap50"][name] for run in own) for name in classes]
            for model, own in runs.items()
        },
        charts={title: _embedded(svg, "svg+xml") for title, svg in charts.items()},
        sheets={title: _embedded(path.read_bytes(), "jpeg") for title, path in sheets.items()},
    )
