"""The train, validation and test split, with no photo's kin on another side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from railfast.data.annotations import Dataset
from railfast.data.splitting.grouping import connected_groups, cut_long_captures, members_of
from railfast.data.splitting.kinship import ONE_VIEW, Link
from railfast.data.splitting.stratify import SHARES, stratify
from railfast.errors import RailfastError

SPLITS = ("train", "val", "test")
TOLERANCE = 0.05  # how far a split's share may stray before long captures are cut


class Fold(NamedTuple):
    train: Sequence[int]
    test: Sequence[int]


@dataclass(frozen=True)
class Split:
    """One entry per photo of the dataset, in its order."""

    groups: Sequence[int]
    splits: Sequence[str | None]
    withheld: Sequence[int] = ()  # photos not used, because their kin is in a later split
    notes: Sequence[str] = ()
    folds: Sequence[Fold] = ()  # if any, they take the place of the training and test splits

    def members(self, name: str) -> list[int]:
        withheld = set(self.withheld)
        return [i for i, split in enumerate(self.splits) if split == name and i not in withheld]

    def part(self, dataset: Dataset, name: str) -> Dataset:
        return dataset.at(self.members(name))


def leaking(splits: Sequence[str | None], groups: np.ndarray, links: Sequence[Link]) -> list[int]:
    """Photos whose group, or whose direct kin, reaches a later split than their own."""
    rank = np.array([SPLITS.index(split) if split else -1 for split in splits])
    units = connected_groups(len(splits), (link for link in links if link.reason in ONE_VIEW))

    def highest(values: np.ndarray, within: np.ndarray) -> np.ndarray:
        top = np.full(within.max() + 1, -1)
        np.maximum.at(top, within, values)
        return top[within]

    unit_rank, reach = highest(rank, units), highest(rank, groups)
    for first, second, _ in links:
        reach[first] = max(reach[first], unit_rank[second])
        reach[second] = max(reach[second], unit_rank[first])
    return np.flatnonzero((rank >= 0) & (highest(reach, units) > rank)).tolist()


def _share_out(
    dataset: Dataset, groups: np.ndarray, earlier: Sequence[str | None], seed: int
) -> list[str]:
    counts = np.zeros((groups.max() + 1, 1 + len(dataset.classes)))
    votes = np.zeros((len(counts), len(SPLITS)))
    for photo, group, split in zip(dataset.photos, groups, earlier, strict=True):
        counts[group] += [1, *np.bincount(dataset.labels(photo), minlength=len(dataset.classes))]
        votes[group] += [split == name for name in SPLITS]
    pinned = np.where(votes.any(1), votes.argmax(1), -1)
    return [SPLITS[split] for split in stratify(counts, pinned, seed)[groups]]


def _moved(splits: Sequence[str], earlier: Sequence[str | None]) -> list[int]:
    return [i for i, split in enumerate(splits) if earlier[i] not in (None, split)]


def _stray(splits: Sequence[str]) -> float:
    return float(np.abs([splits.count(name) / len(splits) for name in SPLITS] - SHARES).max())


def make_split(
    dataset: Dataset, links: Sequence[Link], earlier: Sequence[str | None] = (), seed: int = 0
) -> Split:
    """8:1:1 by group. Photos keep their `earlier` split, unless their group now spans two."""
    earlier = earlier or [None] * len(dataset.photos)
    groups = connected_groups(len(dataset.photos), links)
    splits = _share_out(dataset, groups, earlier, seed)
    notes = []
    if _stray(splits) > TOLERANCE or _moved(splits, earlier):
        stretches = cut_long_captures(links, earlier)
        if stretches.max() > groups.max():
            groups, splits = stretches, _share_out(dataset, stretches, earlier, seed)
            notes.append("A long continuous capture was cut into stretches to allow a split.")
    if groups.max() < 2:
        reasons = ", or ".join(
            reason for reason, _ in Counter(x.reason for x in links).most_common()
        )
        raise RailfastError(
            f"The {len(splits)} photos form only {groups.max() + 1} independent groups"
            f"{f' (they are {reasons})' if links else ''}, and a split needs 3. Add photos of "
            "other places; if capture times are wrong, set burst seconds to 0."
        )
    if moved := _moved(splits, earlier):
        changes = [f"{dataset.photos[i].file} ({earlier[i]} to {splits[i]})" for i in moved]
        notes.append(f"Groups have joined, so {len(moved)} photos moved: {_some(changes)}.")
    if _stray(splits) > TOLERANCE:
        notes.append("Large groups, or the earlier assignment, keep the split away from 8:1:1.")
    return _finished(dataset, splits, groups, links, notes)


def keep_split(dataset: Dataset, links: Sequence[Link], given: Sequence[str | None]) -> Split:
    """The user's own split, less the training-side photos that would leak."""
    if not any(given):
        raise RailfastError(
            "There is no split to keep: no folder, label file or list names train, val or test."
        )
    unassigned = [photo.file for photo, to in zip(dataset.photos, given, strict=True) if not to]
    notes = [f"{len(unassigned)} photos are in no split, and are not used: {_some(unassigned)}."]
    groups = cut_long_captures(links, given)
    return _finished(dataset, given, groups, links, notes if unassigned else [])


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _finished(
    dataset: Dataset,
    splits: Sequence[str | None],
    groups: np.ndarray,
    links: Sequence[Link],
    notes: list[str],
) -> Split:
    withheld = leaking(splits, groups, links)
    for name, later in (("train", "validation or test"), ("val", "test")):
        if files := [dataset.photos[i].file for i in withheld if splits[i] == name]:
            notes.append(
                f"{len(files)} {name} photos are copies or neighbours of {later} photos, and are "
                f"left out so that nothing leaks: {_some(files)}."
            )
    split = Split(groups.tolist(), splits, withheld)
    counts = {name: split.part(dataset, name).count_boxes() for name in SPLITS}
    holders = Counter(
        label
        for members in members_of(groups)
        for label in {box.label for index in members for box in dataset.photos[index].boxes}
    )
    for label in dataset.classes:
        if absent := [name for name in SPLITS if not counts[name][label]]:
            notes.append(
                f"The class '{label}' is in {holders[label]} groups, and has no boxes in "
                f"{' or '.join(absent)}. Add photos of it from other places."
            )
    return Split(split.groups, splits, withheld, notes)


def require_boxes(dataset: Dataset, split: Split, names: Sequence[str] = SPLITS) -> None:
    for name in names:
        if not any(photo.has_targets for photo in split.part(dataset, name).photos):
            cause = f"The {name} split has no labelled photos. Add some, or use another split."
            raise RailfastError(" ".join([cause, *split.notes]))


def describe(split: Split) -> str:
    sizes = (
        f"{len(members)} {name} ({len({split.groups[index] for index in members})} groups)"
        for name, members in ((name, split.members(name)) for name in SPLITS)
    )
    folds = f" Train and test are pooled into {len(split.folds)} folds." if split.folds else ""
    return "\n  ".join([f"Split: {', '.join(sizes)}.{folds}", *split.notes])
