"""The files of a dataset given as a folder or a zip, within stated limits."""

import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath, PureWindowsPath
from tempfile import TemporaryDirectory

from railfast.errors import RailfastError

MAX_FILES = 500_000
MAX_ARCHIVE_BYTES = 50 * 10**9  # unpacked
MAX_COMPRESSION = 100  # photos hardly compress, so an archive past this is no dataset
SKIPPED_FOLDERS = frozenset({"__MACOSX", "@eaDir", "SegmentationClass", "SegmentationObject"})
_UNDECODABLE = re.compile("[\udc80-\udcff]")


def _too_many(source: Path) -> RailfastError:
    return RailfastError(f"{source} has more than {MAX_FILES:,} files. Give a smaller dataset.")


def _unreadable(error: OSError) -> None:
    raise RailfastError(f"{error.filename} cannot be listed: {error.strerror}.")


def list_files(root: Path) -> list[PurePosixPath]:
    """Every visible file under `root`, relative to it and sorted."""
    found: list[PurePosixPath] = []
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=_unreadable):
        real = os.path.realpath(folder)
        if real in visited:  # a link back to a folder already listed
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(s for s in subfolders if s[0] != "." and s not in SKIPPED_FOLDERS)
        relative = PurePosixPath(Path(folder).relative_to(root).as_posix())
        found += [relative / name for name in names if name[0] != "."]
        if len(found) > MAX_FILES:
            raise _too_many(root)
    for file in found:
        if _UNDECODABLE.search(str(file)):
            raise RailfastError(f"The name {str(root / file)!a} is not UTF-8. Rename the file.")
    return sorted(found)


def require_source(source: Path) -> None:
    if not source.exists():
        raise RailfastError(f"{source} does not exist. Give a folder or a zip of labelled photos.")
    if not source.is_dir() and source.suffix.lower() != ".zip":
        raise RailfastError(f"{source} is not a folder or a zip. Give the dataset's top folder.")


def require_outside(out: Path, source: Path) -> None:
    """Anything written into a dataset would be read back as a part of it."""
    if out.resolve().is_relative_to(source.resolve()):
        raise RailfastError(f"{out} is inside the dataset. Give a place outside {source}.")


def _unpack(source: Path, folder: Path) -> None:
    with zipfile.ZipFile(source) as archive:
        members = archive.infolist()
        if len(members) > MAX_FILES:
            raise _too_many(source)
        # zipfile never writes more than a member's declared size.
        size = sum(member.file_size for member in members)
        plausible = max(MAX_COMPRESSION * source.stat().st_size, 200 * 10**6)
        limit = min(MAX_ARCHIVE_BYTES, plausible, shutil.disk_usage(folder).free)
        if size > limit:
            raise RailfastError(
                f"{source} would unpack to {size / 1e6:,.0f} MB, past the limit of "
                f"{limit / 1e6:,.0f} MB. If you trust it, unpack it yourself and give the folder."
            )
        seen = set()
        for member in members:
            path = PureWindowsPath(member.filename)  # understands both kinds of slash
            if path.anchor or ".." in path.parts:
                raise RailfastError(
                    f"{source} has an entry outside its own folder: {member.filename}. "
                    "Make the archive again from the dataset's folder."
                )
            if path.parts in seen and not member.is_dir():
                raise RailfastError(f"{source} holds {member.filename} twice. Make it again.")
            seen.add(path.parts)
            member.filename = member.filename.replace("\\", "/")
        archive.extractall(folder, members)


@contextmanager
def opened_source(source: Path) -> Iterator[Path]:
    """The dataset's folder. A zip is unpacked for as long as the block lasts."""
    require_source(source)
    if source.is_dir():
        yield source
        return
    with TemporaryDirectory(prefix="railfast-") as folder:
        try:
            _unpack(source, Path(folder))
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
            raise RailfastError(
                f"{source} cannot be unpacked ({error}). Unpack it yourself and give the folder."
            ) from error
        yield Path(folder)
