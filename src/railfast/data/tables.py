"""CSV tables with a row per photo, written safely and read as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path, PurePosixPath

from railfast.data.annotations import Photo
from railfast.data.ingest.layout import PhotoIndex, folded
from railfast.data.ingest.problems import Problems
from railfast.errors import RailfastError
from railfast.storage import replacing

_FORMULA = r"'*[=+\-@\t\r]"


def _as_text(cell: object) -> object:
    """A leading apostrophe stops a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_as_text, row) for row in chain([header], rows))


def read_table(path: Path, column: str) -> list[dict[str, str]]:
    """The rows below the header that names `file` and `column`. `line` is added to each."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = ([re.sub(f"^'(?={_FORMULA})", "", c.strip()) for c in row] for row in reader)
            headers = ([folded(cell) for cell in row] for row in rows)
            if header := next((h for h in headers if {"file", column} <= set(h)), None):
                return [
                    dict(zip(header, row + [""] * len(header), strict=False))
                    | {"line": str(reader.line_num)}
                    for row in rows
                    if any(row) and list(map(folded, row)) != header
                ]
    except UnicodeError as error:
        raise RailfastError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    except (OSError, csv.Error) as error:
        raise RailfastError(f"{path} cannot be read: {error}.") from error
    raise RailfastError(f"{path} needs a header row with the columns `file` and `{column}`.")


def read_photo_table(path: Path, photos: Sequence[Photo], column: str) -> list[dict[str, str]]:
    """Each photo's row, empty if it has none. A row that names no single photo is an error."""
    index = PhotoIndex(PurePosixPath(photo.file) for photo in photos)
    problems = Problems()
    rows: dict[str, dict[str, str]] = {}
    for row in read_table(path, column):
        named, line = index.named(row["file"]), int(row["line"])
        if len(named) != 1:
            cause = "fits several photos" if named else "is not a photo of the dataset"
            message = f"'{row['file']}' {cause}. Give its path from the dataset's top folder."
            problems.error(path.name, "unknown-photo", message, line)
        elif rows.setdefault(str(named[0]), row)[column] != row[column]:
            message = f"'{row['file']}' is listed again with another {column}. Keep one row."
            problems.error(path.name, "repeated-photo", message, line)
    problems.raise_errors(path)
    return [rows.get(photo.file, {}) for photo in photos]
