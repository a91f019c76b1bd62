"""Files that survive a crash and carry their format version."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from railfast.errors import RailfastError

FORMAT_VERSION = 1


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is written whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())  # or a power cut could keep the name and lose the bytes
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def format_record(record: dict[str, Any], indent: int | None = None) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **record}, indent=indent) + "\n"


def write_record(path: Path, record: dict[str, Any], indent: int | None = None) -> None:
    write_text(path, format_record(record, indent))


def read_record(path: Path) -> dict[str, Any]:
    return parse_record(path.read_bytes(), path)


def parse_record(text: str | bytes, origin: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(text)
        version = record.pop("format_version")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise RailfastError(
            f"{origin} is damaged, or was not written by railfast. Restore it or make it again."
        ) from error
    if version != FORMAT_VERSION:
        raise RailfastError(
            f"{origin} has format version {version} and this railfast reads {FORMAT_VERSION}. "
            "Upgrade railfast."
        )
    return record


def digest(value: Any) -> str:
    """A 32-character hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def source_digest(*parts: str) -> str:
    """A hash of railfast's own code in the named modules and subpackages."""
    package = Path(__file__).parent
    files = [
        file
        for part in parts
        for file in (package / part, *sorted((package / part).rglob("*")))
        if file.suffix in (".py", ".html", ".css")
    ]
    return digest([file.read_text(encoding="utf-8") for file in files])
