"""A run's test scores, and a model's over its seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from railfast.data.annotations import Dataset
from railfast.evaluation.matching import ClassMatches
from railfast.evaluation.metrics import Scores, average_precision, mean_average_precision
from railfast.evaluation.resampling import trimmed


def summarise_matches(matches: Sequence[ClassMatches], dataset: Dataset) -> dict[str, Any]:
    """mAP, and the AP50 of each class that is present."""
    ap50 = {name: average_precision(m)[0] for name, m in zip(dataset.classes, matches, strict=True)}
    present = {name: float(ap) for name, ap in ap50.items() if not np.isnan(ap)}
    return {**mean_average_precision(matches)._asdict(), "ap50": present}


def summarise_model(runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One row of the results table. Each resample is first averaged over the seeds."""
    row: dict[str, Any] = {"model": runs[0]["model"]}
    resampled = np.mean([run["test"]["resampled"] for run in runs], 0)
    for column, name in enumerate(Scores._fields):
        whole = [run["test"][name] for run in runs]
        row[name], row[f"{name}_sd"] = trimmed(resampled[:, column])
        row[f"{name}_seed_sd"] = float(np.std(whole, ddof=1)) if len(runs) > 1 else None
        row[f"whole_{name}"] = float(np.mean(whole))
        row[f"val_{name}"] = float(np.mean([run["best"][f"val_{name}"] for run in runs]))
    return row | {
        **{key: runs[0][key] for key in ("params", "gflops", "size_kb", "fps")},
        "seeds": len(runs),
        "start": "scratch" if runs[0]["start"] == "scratch" else "pretrained",
        "data": "synthetic" if runs[0]["synthetic"] else "user",
    }
