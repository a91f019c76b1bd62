"""What is in a dataset, and what about it would spoil a comparison."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from railfast.data.annotations import Dataset
from railfast.data.ingest.problems import Problem, Problems, digest_of
from railfast.data.ingest.reading import same_boxes
from railfast.data.splitting.grouping import connected_groups, cut_long_captures, members_of
from railfast.data.splitting.kinship import IDENTICAL, SAME_PIXELS, Link
from railfast.data.splitting.split import SPLITS

TINY_BOX = 2  # pixels
RARE_SHARE = 0.05  # of the commonest class's boxes
SAME_BOX_SHARE = 0.05  # of the photo's longer side; two labellings differ this much by hand alone


def _check_boxes(dataset: Dataset, problems: Problems) -> None:
    for photo in dataset.photos:
        by_corners: dict[tuple[float, ...], str] = {}
        for box in photo.boxes:
            width, height = box.x2 - box.x1, box.y2 - box.y1
            if min(width, height) < TINY_BOX:
                message = f"has a '{box.label}' box of {width:.1f}×{height:.1f} px: a stray click?"
                problems.warn(photo.file, "tiny-box", message)
            if (other := by_corners.setdefault(box[1:5], box.label)) != box.label:
                message = f"has one box labelled both '{other}' and '{box.label}'."
                problems.warn(photo.file, "conflicting-labels", message)
    counts = dataset.count_boxes()
    for label, count in counts.items():
        if count < RARE_SHARE * max(counts.values()):
            message = f"'{label}' has {count} boxes, and the commonest {max(counts.values())}."
            problems.warn(".", "rare-class", message)


def _check_duplicates(dataset: Dataset, links: Sequence[Link], problems: Problems) -> None:
    reported = set()
    for link in links:
        if link.reason not in (IDENTICAL, SAME_PIXELS):
            continue
        first, second = dataset.photos[link.first], dataset.photos[link.second]
        identical = link.reason == IDENTICAL
        if link.second not in reported:
            reported.add(link.second)
            kind = "duplicate" if identical else "near-duplicate"
            relation = "is the same file as" if identical else "shows the same pixels as"
            problems.warn(second.file, kind, f"{relation} {first.file}.")
        if identical:
            tolerance = SAME_BOX_SHARE * max(first.width, first.height)
            conflict = not same_boxes(first.boxes, second.boxes, tolerance)
        else:  # a crop may rightly hold fewer boxes, so only an outright contradiction counts
            ours, theirs = ({box.label for box in photo.boxes} for photo in (first, second))
            conflict = bool(ours and theirs) and not ours & theirs
        if conflict:
            message = f"is labelled differently from its duplicate {first.file}."
            problems.warn(second.file, "conflicting-labels", message)


def _check_given_split(dataset: Dataset, links: Sequence[Link], problems: Problems) -> None:
    splits = [photo.given_split for photo in dataset.photos]
    direct: dict[int, tuple[int, str]] = {}
    for first, second, reason in links:
        for photo, other in ((first, second), (second, first)):
            if _is_later(splits[photo], splits[other]):
                direct.setdefault(photo, (other, reason))
    for members in members_of(cut_long_captures(links, splits)):
        earliest = min(members, key=lambda i: SPLITS.index(splits[i] or "test"))
        for index in members:
            if index in direct or _is_later(splits[index], splits[earliest]):
                other, reason = direct.get(index, (earliest, "linked through copies or a burst"))
                message = (
                    f"is in {splits[index]} and {dataset.photos[other].file} is in "
                    f"{splits[other]}, though they are {reason}."
                )
                problems.warn(dataset.photos[index].file, "leak", message)


def _is_later(split: str | None, other: str | None) -> bool:
    return split is not None and other is not None and SPLITS.index(split) > SPLITS.index(other)


def _box_sizes(dataset: Dataset) -> dict[str, dict[str, float]]:
    """Per class, the spread of a box's side: the square root of its area."""
    sides: dict[str, list[float]] = {label: [] for label in dataset.classes}
    for box in (box for photo in dataset.photos for box in photo.boxes):
        sides[box.label].append(((box.x2 - box.x1) * (box.y2 - box.y1)) ** 0.5)
    return {
        label: {"min": round(min(s), 1), "median": round(np.median(s), 1), "max": round(max(s), 1)}
        for label, s in sides.items()
        if s
    }


def audit(dataset: Dataset, found: Sequence[Problem], links: Sequence[Link]) -> dict[str, Any]:
    """The audit as plain data. `found` holds the problems met while reading."""
    problems = Problems(found)
    if dataset.photos:
        _check_boxes(dataset, problems)
        _check_duplicates(dataset, links, problems)
        _check_given_split(dataset, links, problems)
    return {
        "images": len(dataset.photos),
        "groups": len(set(connected_groups(len(dataset.photos), links))),
        "boxes": dataset.count_boxes(),
        "defects": list(dataset.defects),
        "box_side_px": _box_sizes(dataset),
        "given_split": dict(Counter(p.given_split for p in dataset.photos if p.given_split)),
        "problems": [p._asdict() for p in sorted(problems, key=lambda p: not p.fatal)],
    }


def describe_audit(report: dict[str, Any], per_kind: int) -> str:
    lines = [f"{report['images']} photos in {report['groups']} independent groups."]
    width = max(map(len, report["boxes"]), default=0)
    for label, count in report["boxes"].items():
        side = report["box_side_px"].get(label)
        sizes = f", {side['min']:.0f} to {side['max']:.0f} px across" if side else ""
        lines.append(f"  {label:<{width}} {count:>6} boxes{sizes}")
    problems = [Problem(**problem) for problem in report["problems"]]
    for heading, fatal in (("Errors, which stop training", True), ("Warnings", False)):
        if chosen := [problem for problem in problems if problem.fatal == fatal]:
            lines += [f"{heading} ({len(chosen)}):", *digest_of(chosen, per_kind)]
    return "\n".join(lines if problems else [*lines, "No problems found."])
