"""The report's charts. A model has one colour in all of them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator

from railfast.evaluation.curves import MISS_CURVE_POINTS
from railfast.evaluation.metrics import RECALL_POINTS
from railfast.reporting.results import METRIC_NAMES, Scores, labelled
from railfast.reporting.tables import Row

STYLE: Any = {
    "text.parse_math": False,  # a class name with $ in it is not a formula
    "svg.fonttype": "none",  # the viewer has fonts for every script
    "svg.hashsalt": "railfast",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
VERDICT_COLOURS = {"better": "#1a7f37", "worse": "#c62828", "inconclusive": "#5b6570"}
WIDTH = 4.6  # inches

Chart = tuple[str, str, Axes]  # file name, caption


def _axes(x_label: str, y_label: str, height: float = 3.2, width: float = WIDTH) -> Axes:
    axes = Figure(figsize=(width, height), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.25)
    return axes


def _by_model(scores: Scores, x_label: str, y_label: str) -> tuple[Axes, list[tuple[Row, Any]]]:
    """Axes with room for a legend, and each model with its line style."""
    colours = cycle(matplotlib.colormaps["tab10"].colors)  # type: ignore[attr-defined]
    looks = cycle(look for look in (("-", "o"), ("--", "s"), (":", "^")) for _ in range(10))
    styles = [
        (row, {"color": colour, "linestyle": line, "marker": marker, "label": labelled(row)})
        for row, colour, (line, marker) in zip(scores["models"], colours, looks, strict=False)
    ]
    return _axes(x_label, y_label, 3.2 + 0.09 * len(styles)), styles


def _with_legend(axes: Axes) -> Axes:
    axes.figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return axes


def _cut_off_wide_intervals(axes: Axes, rows: Sequence[Row]) -> None:
    """One that dwarfs the others would make them unreadable, so it ends in arrows."""
    ends = 100 * np.array([(row["low"], row["high"]) for row in rows], float)
    usual = np.median(np.abs(ends).max(1))
    edge = max(2 * usual, *(150 * abs(row["difference"]) for row in rows))
    beyond = np.argwhere(ends * (-1, 1) > edge)
    for position, side in beyond:
        point, colour = (-edge, edge)[side], VERDICT_COLOURS[rows[position]["verdict"]]
        axes.plot(point, position, "<>"[side], color=colour, clip_on=False)
    if len(beyond):
        axes.set_xlim(-edge, edge)


def forest(scores: Scores) -> Axes:
    rows = scores["comparisons"]
    label = f"Difference in {METRIC_NAMES[scores['metric']]}, points"
    axes = _axes(label, "", 1 + 0.42 * len(rows), 6)
    names = {row["model"]: labelled(row) for row in scores["models"]}
    for position, row in enumerate(rows):
        ends = [end for end in (row["low"], row["high"]) if end is not None]
        reach = [[100 * abs(end - row["difference"])] for end in ends] or None
        colour = VERDICT_COLOURS[row["verdict"]]
        fill = "white" if row["verdict"] == "inconclusive" else colour
        point = 100 * row["difference"], position
        axes.errorbar(*point, xerr=reach, fmt="o", capsize=3, color=colour, mfc=fill)
    _cut_off_wide_intervals(axes, rows)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(
        range(len(rows)), [f"{names[r['model']]}\nvs {names[r['against']]}" for r in rows]
    )
    axes.set_ylim(len(rows) - 0.5, -0.5)
    return axes


def _accuracy_against(scores: Scores, key: str, label: str) -> Axes:
    axes, styles = _by_model(scores, label, "Test mAP50:95, % (± SD)")
    for row, style in styles:
        point = row[key], 100 * row["map50_95"], 100 * row["map50_95_sd"]
        axes.errorbar(*point, capsize=3, **style | {"linestyle": ""})
    values = [row[key] for row in scores["models"]]
    if max(values) > 20 * min(values):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(LogFormatter())
    else:
        axes.set_xlim(0, 1.1 * max(values))
    return _with_legend(axes)


def _histories(scores: Scores, runs: Sequence[Row], key: str, label: str) -> Axes:
    axes, styles = _by_model(scores, "Epoch", label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for row, style in styles:
        own = (run["history"] for run in runs if run["name"] in row["runs"])
        for position, history in enumerate(own):
            values = np.array([epoch[key] for epoch in history])
            # Families' losses have unrelated scales.
            values = values / values[0] if key == "loss" else 100 * values
            changes = {
                "marker": "." * (len(values) == 1),
                "label": None if position else style["label"],
            }
            axes.plot(range(1, len(values) + 1), values, linewidth=1, **style | changes)
    return _with_legend(axes)


def _curve(scores: Scores, key: str, x: np.ndarray, x_label: str, y_label: str) -> Axes:
    axes, styles = _by_model(scores, x_label, y_label)
    for row, style in styles:
        axes.plot(x, row["curves"][key], linewidth=1.2, **style | {"marker": ""})
    axes.set_ylim(-0.02, 1.02)
    if key == "miss_rate":
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    return _with_legend(axes)


def confusion(row: Row, classes: Sequence[str]) -> Axes:
    counts, names = np.array(row["confusion"]), [*(name[:24] for name in classes), "(nothing)"]
    side = max(WIDTH, 1.5 + 0.35 * len(names))
    axes = _axes("Detected as", "Labelled as", 0.9 * side, side)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axes.pcolormesh(*[np.arange(len(names))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
    for y, x in np.argwhere(counts):
        colour = "white" if shares[y, x] > 0.55 else "black"
        axes.text(x, y, counts[y, x], ha="center", va="center", color=colour)
    axes.set_xticks(range(len(names)), names, rotation=35, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.grid(False)
    return axes


def study_charts(scores: Scores, runs: Sequence[Row]) -> Iterator[Chart]:
    yield "speed", "Accuracy against speed", _accuracy_against(scores, "fps", "Frames per second")
    yield "size", "Accuracy against size", _accuracy_against(scores, "size_kb", "Weights, KB")
    loss = _histories(scores, runs, "loss", "Loss, as a share of the first epoch's")
    yield "loss", "Training loss, a line per run", loss
    validation = _histories(scores, runs, "val_map50_95", "Validation mAP50:95, %")
    yield "validation", "Validation score, a line per run", validation
    precision = _curve(scores, "precision", RECALL_POINTS, "Recall", "Precision")
    yield "precision-recall", "Precision against recall at IoU 0.5, class mean", precision
    misses = _curve(
        scores, "miss_rate", MISS_CURVE_POINTS, "False positives per image", "Miss rate"
    )
    yield "miss-rate", "Miss rate at IoU 0.5, class mean", misses


def search_charts(tuned: Mapping[str, Any]) -> Iterator[Chart]:
    if not tuned:
        return
    history = _axes("Trial", "Validation mAP50:95, %", 3.2 + 0.09 * len(tuned))
    history.xaxis.set_major_locator(MaxNLocator(integer=True))
    for model, search in tuned.items():
        values = 100 * np.array([max(0, trial["value"]) for trial in search["trials"]])
        (line,) = history.plot(np.maximum.accumulate(values), drawstyle="steps-post", label=model)
        for number, trial in enumerate(search["trials"]):
            history.plot(
                number, values[number], "x" if trial["pruned"] else "o", c=line.get_color()
            )
    yield "search-history", "Trials and the best so far; × was pruned", _with_legend(history)

    if weighed := {model: s["importance"] for model, s in tuned.items() if s["importance"]}:
        names = list(next(iter(weighed.values())))
        importance = _axes("Share of the variation in score", "", 3.2 + 0.09 * len(tuned))
        for position, (model, shares) in enumerate(weighed.items()):
            places = np.arange(len(names)) + 0.8 * (position + 0.5) / len(weighed) - 0.4
            importance.barh(places, [shares[n] for n in names], 0.8 / len(weighed), label=model)
        importance.set_yticks(range(len(names)), names)
        yield "search-importance", "Which settings mattered", _with_legend(importance)
