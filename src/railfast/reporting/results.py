"""The results table: as data files in fractions, and for people in per cent."""

import json
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from railfast.evaluation.summary import summarise_model
from railfast.storage import write_text

Rows = Sequence[Mapping[str, Any]]
METRICS = ("map50", "map50_95", "map50_95_sd", "val_map50_95", "params", "size_kb", "fps")


def by_model(runs: Sequence[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    return {model: list(own) for model, own in groupby(runs, lambda run: run["model"])}


def result_rows(runs: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    return [summarise_model(own) for own in by_model(runs).values()]


def leader(rows: Rows) -> Mapping[str, Any]:
    """Chosen on validation: the test split only reports."""
    return max(rows, key=lambda row: row["val_map50_95"])


def write_data_files(rows: Rows, folder: Path) -> None:
    write_text(folder / "results.csv", pd.DataFrame(rows).round(6).to_csv(index=False))
    metrics = {row["model"]: {key: round(row[key], 6) for key in METRICS} for row in rows}
    write_text(folder / "metrics.json", json.dumps({"data": rows[0]["data"], **metrics}, indent=1))


def per_cent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}"


def table_for_people(rows: Rows) -> list[dict[str, str]]:
    return [
        {
            "Model": row["model"] + (" (pretrained)" if row["start"] == "pretrained" else ""),
            "mAP50": f"{per_cent(row['map50'])} ± {per_cent(row['map50_sd'])}",
            "mAP50:95": f"{per_cent(row['map50_95'])} ± {per_cent(row['map50_95_sd'])}",
            "Seed SD": per_cent(row["map50_95_seed_sd"]),
            "Params": f"{row['params'] / 1e6:.2f} M",
            "Size KB": f"{row['size_kb']:,}",
            "FPS": f"{row['fps']:.0f}" if row["fps"] >= 10 else f"{row['fps']:.1f}",
        }
        for row in rows
    ]
