"""Earlier stages' outputs, as later ones need them."""

from collections.abc import Sequence
from typing import Any

from railfast import workspace
from railfast.data.annotations import load_dataset
from railfast.data.augmenting.conditions import WORSENED
from railfast.data.splitting.folds import LEAKY, Arrangement, arrangements, leaky_arrangement
from railfast.data.splitting.split_files import load_split
from railfast.evaluation.resampling import ScoredSet
from railfast.storage import read_record


def load_arrangements() -> list[Arrangement]:
    dataset = load_dataset(workspace.INGESTED)
    split = load_split(workspace.SPLIT, dataset)
    return arrangements(dataset, split, load_dataset(workspace.AUGMENTED))


def load_leaky_arrangement() -> Arrangement:
    return leaky_arrangement(*map(load_dataset, (workspace.INGESTED, workspace.LEAKY_COPIES)))


def views_of(
    folds: Sequence[Arrangement], conditions: bool, external: ScoredSet | None
) -> dict[str, list[ScoredSet]]:
    """What each fold's models are run on."""
    views = {
        "val": [ScoredSet(fold.val, range(len(fold.val.photos))) for fold in folds],
        "test": [ScoredSet(fold.test, fold.test_groups) for fold in folds],
    }
    if folds[0].tag == LEAKY:
        return views
    views |= dict.fromkeys(WORSENED if conditions else (), views["test"])
    return views | ({"external": [external] * len(folds)} if external else {})


def load_runs() -> list[dict[str, Any]]:
    names = read_record(workspace.RUN_ORDER)["runs"]
    return [read_record(workspace.RUNS / name / workspace.RECORD) for name in names]
