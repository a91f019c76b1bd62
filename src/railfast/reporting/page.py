"""The report as one self-contained HTML file, with its tables and figures as files beside it."""

import io
import json
import warnings
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from railfast import workspace
from railfast.data.annotations import Dataset
from railfast.data.images import read_image
from railfast.data.ingest.problems import Problem, digest_of
from railfast.evaluation.curves import MISS_CURVE_POINTS
from railfast.evaluation.metrics import RECALL_POINTS
from railfast.reporting import figures
from railfast.reporting.conclusion import conclusion
from railfast.reporting.results import Scores, labelled, leader, results_table, tables_by_section
from railfast.reporting.tables import Row, per_cent, write_rows
from railfast.storage import write_text

METRICS = ("map50", "map50_95", "map50_95_sd", "val_map50_95", "params", "size_kb", "fps")
PICTURE_SIDE = 400


class Embedded(NamedTuple):
    name: str
    caption: str
    address: str


def _address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def _saved(charts: Iterable[figures.Chart], synthetic: bool) -> Iterator[Embedded]:
    workspace.FIGURES.mkdir(parents=True, exist_ok=True)
    for name, caption, axes in charts:
        axes.set_title("synthetic data" * synthetic, loc="right", fontsize=8, color="0.4")
        svg, figure = workspace.FIGURES / f"{name}.svg", axes.get_figure(root=True)
        assert figure
        figure.savefig(svg, metadata={"Date": None})
        figure.set_layout_engine("none")  # it is laid out already
        figure.savefig(svg.with_suffix(".pdf"), metadata={"CreationDate": None})
        yield Embedded(name, caption, _address(svg.read_bytes(), "svg+xml"))


def _charts(
    scores: Scores, runs: Sequence[Row], tuned: Mapping[str, Any]
) -> dict[str, list[Embedded]]:
    with matplotlib.rc_context(figures.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        caption = (
            "Differences with their 95% intervals. An open point is inconclusive, and an arrow "
            "marks an interval that goes on"
        )
        groups = {
            "forest": [("forest", caption, figures.forest(scores))]
            if scores["comparisons"]
            else [],
            "study": figures.study_charts(scores, runs),
            "confusion": (
                (
                    f"confusion-{row['model']}",
                    labelled(row),
                    figures.confusion(row, scores["classes"]),
                )
                for row in scores["models"]
            ),
            "search": figures.search_charts(tuned),
        }
        return {k: list(_saved(v, scores["data"] == "synthetic")) for k, v in groups.items()}


def _with_photo(picture: Row, dataset: Dataset) -> dict[str, Any]:
    pixels, header = read_image(dataset.root / picture["file"], PICTURE_SIDE)
    Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=80)
    sizes = {"width": header.width, "height": header.height}
    return {**picture, **sizes, "address": _address(jpeg.getvalue(), "jpeg")}


def _write_data_files(scores: Scores, runs: Sequence[Row]) -> None:
    """For `dvc metrics` and `dvc plots`."""
    rows, data = results_table(scores).rows, {"data": scores["data"]}
    write_rows(workspace.REPORTS / "results.csv", rows)
    metrics = {row["model"]: {key: round(row[key], 6) for key in METRICS} for row in rows}
    write_text(workspace.REPORTS / "metrics.json", json.dumps(data | metrics, indent=1))
    mark = " (synthetic)" * (scores["data"] == "synthetic")
    epochs = [
        {
            "model": run["model"] + mark,
            "run": run["name"],
            **{k: row[k] for k in ("epoch", "loss", "val_map50_95")},
        }
        for run in runs
        if not run["leaky"]
        for row in run["history"]
    ]
    write_rows(workspace.PLOTS / "training.csv", epochs)
    for key, x_name, xs in (
        ("precision", "recall", RECALL_POINTS),
        ("miss_rate", "fppi", MISS_CURVE_POINTS),
    ):
        points = [
            {"model": row["model"] + mark, x_name: x, key: y}
            for row in rows
            for x, y in zip(xs.tolist(), row["curves"][key], strict=True)
        ]
        write_rows(workspace.PLOTS / f"{key}.csv", points)


def write_report(
    scores: Scores,
    runs: Sequence[Row],
    audit: Mapping[str, Any],
    tuned: Mapping[str, Any],
    dataset: Dataset,
) -> None:
    _write_data_files(scores, runs)
    tables = tables_by_section(scores)
    for table in (table for section in tables.values() for table in section):
        table.write(workspace.TABLES)
    sheets = {
        "Photos and their labels": workspace.CONTACT_SHEET,
        "Augmented training examples": workspace.AUGMENT_PREVIEW,
    }
    templates = Environment(
        loader=PackageLoader("railfast.reporting", "."), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["per_cent"] = per_cent
    page = templates.get_template("report.html").render(
        scores=scores,
        conclusion=conclusion(scores),
        leader=leader(scores),
        tables=tables,
        charts=_charts(scores, runs, tuned),
        pictures={
            title: [_with_photo(picture, dataset) for picture in pictures]
            for title, pictures in scores["examples"].items()
        },
        audit=audit,
        problems=digest_of((Problem(**problem) for problem in audit["problems"]), per_kind=3),
        sheets={title: _address(path.read_bytes(), "jpeg") for title, path in sheets.items()},
        tuned=tuned,
        runs=runs,
    )
    write_text(workspace.REPORT, page)
