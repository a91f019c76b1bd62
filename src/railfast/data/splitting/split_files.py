"""A split on disk: the CSV that people exchange, and the pipeline's versioned record."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from railfast.data.annotations import Dataset
from railfast.data.ingest.layout import split_named
from railfast.data.splitting.kinship import Link, table_links
from railfast.data.splitting.split import Fold, Split
from railfast.data.tables import read_photo_table, read_table, write_table
from railfast.errors import RailfastError
from railfast.storage import read_record, write_record

COLUMNS = ("file", "group", "split")


def write_split_table(
    path: Path, dataset: Dataset, split: Split, *, with_withheld: bool = True
) -> None:
    left_out = set() if with_withheld else set(split.withheld)
    rows = zip((photo.file for photo in dataset.photos), split.groups, split.splits, strict=True)
    write_table(path, COLUMNS, (row for i, row in enumerate(rows) if row[2] and i not in left_out))


def _split_in(row: Mapping[str, str] | None, path: Path) -> str | None:
    if not row or not row["split"]:
        return None
    if not (split := split_named(row["split"])):
        raise RailfastError(
            f"{path}:{row['line']}: '{row['split']}' is not a split. Write train, val or test."
        )
    return split


def read_split_table(path: Path, dataset: Dataset) -> tuple[list[str | None], list[Link]]:
    """Each photo's split, and links for the `group` column if there is one."""
    rows = read_photo_table(path, dataset.photos, "split")
    return [_split_in(row, path) for row in rows], list(table_links(rows))


def earlier_in_table(path: Path, dataset: Dataset) -> list[str | None]:
    """The splits in a table that is about to be rewritten, if it exists."""
    rows = read_table(path, "split") if path.exists() and path.stat().st_size else []
    if extra := {column for row in rows for column in row} - {*COLUMNS, "line", ""}:
        raise RailfastError(
            f"Rewriting {path} would lose its columns {', '.join(sorted(extra))}. Give a new file."
        )
    by_file = {row["file"]: row for row in rows}
    return [_split_in(by_file.get(photo.file), path) for photo in dataset.photos]


def save_split(path: Path, dataset: Dataset, split: Split, method: Mapping[str, Any]) -> None:
    """`method` is what must stay the same for the assignment to carry over to the next run."""
    withheld = set(split.withheld)
    entries = zip(dataset.photos, split.groups, split.splits, strict=True)
    photos = [
        {"file": p.file, "digest": p.digest, "group": group, "split": to, "used": i not in withheld}
        for i, (p, group, to) in enumerate(entries)
    ]
    about = {"method": method, "notes": split.notes}
    write_record(path, {**about, "photos": photos, "folds": split.folds}, indent=1)


def load_split(path: Path, dataset: Dataset) -> Split:
    record = read_record(path)
    photos = record["photos"]
    if [photo["digest"] for photo in photos] != [photo.digest for photo in dataset.photos]:
        raise RailfastError(f"{path} is for other photos. Run `dvc repro` to bring it up to date.")
    groups, splits = ([photo[key] for photo in photos] for key in ("group", "split"))
    withheld = [index for index, photo in enumerate(photos) if not photo["used"]]
    return Split(
        groups, splits, withheld, record["notes"], [Fold(*fold) for fold in record["folds"]]
    )


def earlier_in_record(path: Path, dataset: Dataset, method: Mapping[str, Any]) -> list[str | None]:
    """Photos are known by their content, so renaming or moving them changes nothing."""
    record = read_record(path) if path.exists() else {}
    photos = record["photos"] if record.get("method") == method else []
    earlier = {photo["digest"]: photo["split"] for photo in photos}
    return [earlier.get(photo.digest) for photo in dataset.photos]
