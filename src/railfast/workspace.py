"""Where a study keeps its files. Stage outputs are relative, as in dvc.yaml."""

import os
from pathlib import Path

STAMPS = Path("data/stamps")
INGESTED = Path("data/ingested")
SIMILAR = INGESTED / "similar.json"
SPLIT = Path("split.json")
AUGMENTED = Path("data/augmented")
TUNED = Path("data/tuned.json")
RUNS = Path("data/runs")
RUN_ORDER = RUNS / "runs.json"
EVALUATION = Path("data/evaluation")
SCORES = EVALUATION / "scores.json"

REPORTS = Path("reports")
AUDIT = REPORTS / "audit.json"
CONTACT_SHEET = REPORTS / "contact-sheet.jpg"
SPLIT_TABLE = REPORTS / "split.csv"
AUGMENT_PREVIEW = REPORTS / "augmentation.jpg"

REWRITTEN_FOLDERS = (STAMPS, INGESTED, AUGMENTED, RUNS, EVALUATION, REPORTS)


def study_root() -> Path:
    """The real study folder, even while `dvc exp run` works in a temporary copy."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def state(name: str) -> Path:
    """A folder for working state that outlives a stage and is not versioned."""
    folder = study_root() / ".railfast" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
