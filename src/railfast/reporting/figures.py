"""The report's charts, as SVG. A model has one colour in all of them."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_PAIRED = matplotlib.colormaps["tab20"].colors  # type: ignore[attr-defined]
COLOURS = _PAIRED[0::2] + _PAIRED[1::2]


def _axes(x_label: str, y_label: str, synthetic: bool) -> Axes:
    axes = Figure(figsize=(4.8, 4), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.set_title("synthetic data" if synthetic else "", loc="right", fontsize=9, color="0.4")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _svg(axes: Axes) -> bytes:
    axes.figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "railfast"}):
        axes.figure.savefig(file, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return file.getvalue()


def accuracy_against_speed(rows: Sequence[Mapping[str, Any]], synthetic: bool) -> bytes:
    axes = _axes("Frames per second", "Test mAP50:95, % (± SD over resamples)", synthetic)
    for row, colour in zip(rows, COLOURS, strict=False):
        point = row["fps"], 100 * row["map50_95"], 100 * row["map50_95_sd"]
        axes.errorbar(*point, fmt="o", capsize=3, color=colour, label=row["model"])
    axes.set_xlim(0, 1.1 * max(row["fps"] for row in rows))
    return _svg(axes)


def validation_curves(runs: Mapping[str, Sequence[Mapping[str, Any]]], synthetic: bool) -> bytes:
    axes = _axes("Epoch", "Validation mAP50:95, % (a line per seed)", synthetic)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for (model, seeds), colour in zip(runs.items(), COLOURS, strict=False):
        for position, run in enumerate(seeds):
            epochs = [row["epoch"] for row in run["history"]]
            scores = [100 * row["val_map50_95"] for row in run["history"]]
            axes.plot(epochs, scores, color=colour, label=None if position else model)
    return _svg(axes)
