"""What a study's working state holds that its current results do not need."""

import shutil
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from railfast.errors import RailfastError
from railfast.workspace import RECORD, state

CACHES = ("decoded", "detections")


def removable(fingerprints_in_use: Container[str], unfinished: bool) -> Iterator[Path]:
    for folder in sorted(state("runs").iterdir()):
        in_use = folder.name.rpartition("-")[2] in fingerprints_in_use
        if not in_use and (unfinished or (folder / RECORD).exists()):
            yield folder
    yield from (state(name) for name in CACHES if any(state(name).iterdir()))


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def remove(folders: Iterable[Path]) -> None:
    for lock in (*state("runs").glob("*/.lock"), *state("optuna").glob("*/.lock")):
        try:
            with FileLock(lock, timeout=0):
                pass
        except Timeout:
            raise RailfastError(
                f"{lock.parent.name} is training. Clean up when it is done."
            ) from None
    for folder in folders:
        shutil.rmtree(folder)
