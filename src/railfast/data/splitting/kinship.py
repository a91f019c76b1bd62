"""Which photos must not be in different splits, and why."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Annotated, NamedTuple

from pydantic import Field, field_validator

from railfast.data.annotations import Photo
from railfast.data.ingest.layout import folded
from railfast.data.tables import read_photo_table
from railfast.errors import RailfastError
from railfast.recipe import Settings

IDENTICAL = "identical files"
SAME_SOURCE = "exported from one photo"
SAME_SECOND = "taken in the same second"
USER_GROUP = "in one of your groups"
SAME_PIXELS = "showing the same pixels"
BURST = "taken in one burst"
ONE_VIEW = (IDENTICAL, SAME_SOURCE, SAME_SECOND)  # whatever is kin to one is kin to the other
CHAINING = (SAME_PIXELS, BURST)  # a continuous capture links every frame to the next by these

_ROBOFLOW = re.compile(r"(_(jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-z]+$")
_EDIT_WORDS = (
    "copy|副本|kopie|copie|aug(mented)?|[hv]?flip(ped)?|mirror(ed)?|rot|crop(ped)?|bright(ness)?"
    "|noise|noisy|blur(red)?|resized|edited"
)
_EDIT = re.compile(rf"^(copy of |aug(mented)?[-_])|[-_ ]+({_EDIT_WORDS})[-_ ]?\(?\d*\)?$")
_NUMBERED_COPY = re.compile(r" ?\(\d\)$")
_TIME = re.compile(
    r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?:[-_t ]| at )?(\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)"
)


class Grouping(Settings):
    burst_seconds: Annotated[float, Field(ge=0)] = 3.0
    pattern: str | None = None
    table: Path | None = None

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"is not a regular expression ({error})") from error
        return pattern


class Link(NamedTuple):
    first: int  # positions in the list of photos
    second: int
    reason: str


def _sharing(keys: Iterable[Hashable | None], reason: str) -> Iterator[Link]:
    first_with: dict[Hashable, int] = {}
    for index, key in enumerate(keys):
        if key is not None and first_with.setdefault(key, index) != index:
            yield Link(first_with[key], index, reason)


def _stem(photo: Photo) -> str:
    return folded(PurePosixPath(photo.file).stem)


def _source_names(photos: Sequence[Photo]) -> list[str | None]:
    """The original's name, for copies and originals. `a/1.jpg` and `b/1.jpg` alone are no kin."""
    stems = [_stem(photo) for photo in photos]
    present, sources = set(stems), []
    for stem in stems:
        source = _ROBOFLOW.sub("", stem)
        # Without `x` itself, `x (1)` and `x (2)` are a batch renamed, not copies.
        if (unnumbered := _NUMBERED_COPY.sub("", source)) in present:
            source = unnumbered
        # Without `clip`, `clip_rot_1` and `clip_rot_2` are two photos, named for what they show.
        while (unedited := _EDIT.sub("", source)) != source and (
            unedited in present or re.search(r"\d", unedited)
        ):
            source = unedited
        sources.append(source)
    copied = {source for source, stem in zip(sources, stems, strict=True) if source != stem}
    return [source if source in copied else None for source in sources]


def _time_in_name(photo: Photo) -> float | None:
    if found := _TIME.search(_ROBOFLOW.sub("", _stem(photo))):
        with suppress(ValueError):
            return datetime(*map(int, found.groups()), tzinfo=UTC).timestamp()  # type: ignore[arg-type,misc]
    return None


def _bursts(times: Sequence[float | None], seconds: float) -> Iterator[Link]:
    yield from _sharing(times, SAME_SECOND)
    moments = sorted({time: i for i, time in enumerate(times) if time is not None}.items())
    for position, (time, index) in enumerate(moments):
        for later, other in moments[position + 1 : position + 1 + int(seconds)]:
            if later - time <= seconds:
                yield Link(index, other, BURST)


def _pattern_keys(photos: Sequence[Photo], pattern: str) -> list[Hashable | None]:
    matches = [re.search(pattern, photo.file) for photo in photos]
    if not any(matches):
        raise RailfastError(
            f"The group pattern '{pattern}' matches no photo's path, such as '{photos[0].file}'."
        )
    return [(found.groups() or found[0]) if found else None for found in matches]


def table_links(rows: Iterable[Mapping[str, str]]) -> Iterator[Link]:
    """From a table's `group` column, given a row per photo."""
    return _sharing((folded(row.get("group", "")) or None for row in rows), USER_GROUP)


def find_links(
    photos: Sequence[Photo], similar: Iterable[Sequence[int]], grouping: Grouping
) -> list[Link]:
    """`similar` holds the pairs that `similarity` found. The plainest reasons come first."""
    links = [
        *_sharing((photo.digest for photo in photos), IDENTICAL),
        *_sharing(_source_names(photos), SAME_SOURCE),
        *(Link(first, second, SAME_PIXELS) for first, second in similar),
    ]
    if grouping.burst_seconds:
        # Two timelines, because a name and an EXIF tag may be in different time zones.
        links += _bursts([photo.taken for photo in photos], grouping.burst_seconds)
        links += _bursts([_time_in_name(photo) for photo in photos], grouping.burst_seconds)
    if grouping.pattern:
        links += _sharing(_pattern_keys(photos, grouping.pattern), USER_GROUP)
    if grouping.table:
        links += table_links(read_photo_table(grouping.table, photos, "group"))
    return links
