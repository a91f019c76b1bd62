"""Where a study keeps its files. Stage outputs are relative, as in dvc.yaml."""

import os
from pathlib import Path

# In a run's folder.
WEIGHTS, RECORD, PHOTOS = "model.safetensors", "run.json", "photos.json"
CHECKPOINT = "checkpoint.safetensors"
RUN_FILES = (WEIGHTS, PHOTOS, RECORD)  # the record comes last, since it marks a run as finished

PARAMS = Path("params.yaml")
STAMPS = Path("data/stamps")
INGESTED = Path("data/ingested")
SIMILAR = INGESTED / "similar.json"
SPLIT = Path("split.json")
AUGMENTED = Path("data/augmented")
LEAKY_COPIES = AUGMENTED / "leaky"
TUNED = Path("data/tuned.json")
RUNS = Path("data/runs")
RUN_ORDER = RUNS / "runs.json"
DETECTIONS = Path("data/detections")
SPEEDS = DETECTIONS / "speeds.json"
EXTERNAL = DETECTIONS / "external.json"
SCORES = Path("data/scores.json")
RELEASE = Path("release")
CARD = RELEASE / "README.md"

REPORTS = Path("reports")
REPORT = REPORTS / "report.html"
TABLES, FIGURES, PLOTS = REPORTS / "tables", REPORTS / "figures", REPORTS / "plots"
AUDIT = REPORTS / "audit.json"
CONTACT_SHEET = REPORTS / "contact-sheet.jpg"
SPLIT_TABLE = REPORTS / "split.csv"
AUGMENT_PREVIEW = REPORTS / "augmentation.jpg"

REWRITTEN_FOLDERS = (STAMPS, INGESTED, AUGMENTED, RUNS, DETECTIONS, REPORTS, RELEASE)


def study_root() -> Path:
    """The real study folder, even while `dvc exp run` works in a temporary copy."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def located(path: Path) -> Path:
    """A path from params.yaml, which counts from the real study folder."""
    moved = study_root() != Path.cwd().resolve()
    return study_root() / path.expanduser() if moved else path.expanduser()


def state(name: str) -> Path:
    """A folder for working state that outlives a stage and is not versioned."""
    folder = study_root() / ".railfast" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def prefect_settings() -> dict[str, str]:
    return {
        "PREFECT_HOME": str(state("prefect")),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }


def served_prefect() -> Path:
    """Holds the address of the server that `railfast ui` runs, while it does."""
    return state("prefect") / "served.address"
