"""Which photos each training learns from and is tested on: one split, k folds, or the leaky way."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from railfast.data.annotations import Dataset
from railfast.data.splitting.kinship import Link
from railfast.data.splitting.split import Fold, Split, leaking
from railfast.data.splitting.stratify import SHARES
from railfast.errors import RailfastError

LEAKY = "leaky"
ENOUGH_TEST_GROUPS = 30


class Arrangement(NamedTuple):
    tag: str  # empty for the one split, else `fold1`, `fold2`, … or LEAKY
    train: tuple[Dataset, ...]  # the photos, then any offline copies
    val: Dataset
    test: Dataset
    test_groups: Sequence[int]


def with_folds(
    dataset: Dataset, split: Split, links: Sequence[Link], count: int, seed: int
) -> Split:
    """Test each photo once, except the validation ones, which serve all folds."""
    from sklearn.model_selection import StratifiedGroupKFold

    pool, groups = sorted(split.members("train") + split.members("test")), np.array(split.groups)
    labelled = {groups[index] for index in pool if dataset.photos[index].has_targets}
    if len(labelled) < 2 * count:
        raise RailfastError(
            f"params.yaml: split.folds: {count} folds need {2 * count} labelled groups beside "
            f"the validation ones, and there are {len(labelled)}. Use fewer folds."
        )
    # A row for each box and for each photo, so that both are shared out evenly.
    photo, label = np.array(
        [(i, label) for i in pool for label in (*dataset.labels(dataset.photos[i]), -1)]
    ).T
    folds = []
    for _, rows in StratifiedGroupKFold(count, shuffle=True, random_state=seed).split(
        photo, label, groups[photo]
    ):
        sides: list[str | None] = [None] * len(groups)
        test = set(photo[rows].tolist())
        for index in pool:
            sides[index] = "test" if index in test else "train"
        folds.append(
            Fold(sorted(set(pool) - test - set(leaking(sides, groups, links))), sorted(test))
        )
    return replace(split, folds=folds)


def advice_on_size(split: Split) -> list[str]:
    groups = len({split.groups[index] for index in split.members("test")})
    if split.folds or groups >= ENOUGH_TEST_GROUPS:
        return []
    return [
        f"{groups} test groups can only show large differences. To test on nine times as many, "
        "set split.folds to 5, which trains five times as many runs."
    ]


def ever_trained_on(split: Split) -> list[int]:
    return sorted({i for fold in split.folds for i in fold.train}) or split.members("train")


def arrangements(dataset: Dataset, split: Split, copies: Dataset) -> list[Arrangement]:
    """`copies` holds equally many of each photo in `ever_trained_on`, in that order."""
    originals = np.array(ever_trained_on(split))
    original_of = originals.repeat(len(copies.photos) // len(originals))
    whole = {"": Fold(split.members("train"), split.members("test"))}
    folds = {f"fold{number}": fold for number, fold in enumerate(split.folds, 1)} or whole
    return [
        Arrangement(
            tag,
            (dataset.at(train), copies.at(np.flatnonzero(np.isin(original_of, train)))),
            split.part(dataset, "val"),
            dataset.at(test),
            [split.groups[index] for index in test],
        )
        for tag, (train, test) in folds.items()
    ]


def leaky_arrangement(dataset: Dataset, copies: Dataset) -> Arrangement:
    """The papers' order: augment every photo, then share the files out at random."""
    photos = [
        replace(photo, file=part.path(photo).as_posix())
        for part in (dataset, copies)
        for photo in part.photos
    ]
    mixed = replace(dataset, root=Path(), photos=tuple(photos))
    order = np.random.default_rng(0).permutation(len(photos))
    train, val, test = map(
        mixed.at, np.split(order, (SHARES.cumsum()[:2] * len(order)).astype(int))
    )
    return Arrangement(LEAKY, (train,), val, test, range(len(test.photos)))
