"""What file and folder names say: which photo a label is for, and which split it came in."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath, PureWindowsPath

from railfast.data.formats.parsed import Labels
from railfast.data.images import IMAGE_SUFFIXES

UNSUPPORTED_PHOTOS = frozenset({".heic", ".heif", ".avif", ".gif", ".dng", ".cr2", ".nef", ".jp2"})
_SPLIT = re.compile(r"(train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)(?:set)?\d*")
_ROLE = re.compile(
    r"(jpeg)?images?|imgs?|photos?|pictures?|labels?|annotations?|anns?|xmls?|txts?|jsons?"
)


def folded(text: str) -> str:
    """One spelling for text that differs only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_image(file: PurePosixPath) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES


def split_named(name: str) -> str | None:
    """`train`, `val` or `test`, if `name` is one of their spellings."""
    found = _SPLIT.fullmatch(folded(name))
    return next(s for s in ("train", "val", "test") if found[1].startswith(s)) if found else None


def split_among(names: Iterable[str]) -> str | None:
    """The last split that any word of these folder or file names spells."""
    words = (word for name in names for word in re.split(r"[\W_]+", name))
    return next(filter(None, map(split_named, reversed(list(words)))), None)


def split_of_labels(labels: Labels) -> str | None:
    own_name = () if labels.sidecar else (labels.origin.stem,)
    return split_among((*labels.origin.parent.parts, *own_name))


def is_role_folder(name: str) -> bool:
    """Whether a folder's name only says that it holds photos or labels."""
    return bool(_ROLE.fullmatch(folded(name)))


def _context(file: PurePosixPath) -> tuple[str, ...]:
    return tuple(folded(part) for part in file.parent.parts if not is_role_folder(part))


def _as_path(name: str) -> PurePosixPath:
    return PurePosixPath(PureWindowsPath(name).as_posix())


def _stem_as_written(name: PurePosixPath) -> str:
    return name.stem if is_image(name) else name.name


def _stem(name: PurePosixPath) -> str:
    return folded(_stem_as_written(name))


class PhotoIndex:
    """Finds photos by name among the files listed, so that no label file can point outside them."""

    def __init__(self, photos: Iterable[PurePosixPath]) -> None:
        # Each stem is also filed under each of its folders, so that a dataset with a `0001.jpg`
        # in every folder is not searched in full for each label.
        self._filed: dict[tuple[str, str], list[PurePosixPath]] = defaultdict(list)
        for photo in photos:
            for folder in {"", *_context(photo)}:
                self._filed[_stem(photo), folder].append(photo)

    def named(self, name: str) -> list[PurePosixPath]:
        """The photos that best fit a name from a list of files."""
        return self._best(_as_path(name), PurePosixPath(), None)[0]

    def has_stem_of(self, sidecar: PurePosixPath) -> bool:
        return (_stem(PurePosixPath(sidecar.stem)), "") in self._filed

    def for_labels(self, labels: Labels) -> tuple[list[PurePosixPath], bool]:
        """The photos that fit best, and whether they lie in the label file's own folder tree."""
        given = _as_path(labels.image)
        if labels.sidecar:
            own = PurePosixPath(labels.origin.stem)
            # The name inside is often another machine's; it only settles `a.jpg` against `a.png`.
            given = PurePosixPath(given.name) if _stem(given) == _stem(own) else own
        return self._best(given, labels.origin, split_of_labels(labels))

    def _best(
        self, name: PurePosixPath, origin: PurePosixPath, split: str | None
    ) -> tuple[list[PurePosixPath], bool]:
        stem, context = _stem(name), (*_context(origin), *_context(name))
        shelves = [self._filed.get((stem, folder), []) for folder in ("", *context)]

        def fit(photo: PurePosixPath) -> tuple[int, ...]:
            folders = _context(photo)
            return (
                photo == origin.parent / name,
                folders == context,
                split is not None and split_among(folders) == split,
                len(set(folders) & set(context)),
                folded(photo.name) == folded(name.name),
                _stem_as_written(photo) == _stem_as_written(name),
                photo.parent == origin.parent,
            )

        fits = {photo: fit(photo) for photo in min(filter(None, shelves), key=len, default=[])}
        best = max(fits.values(), default=(False, False))
        return [photo for photo in fits if fits[photo] == best], bool(best[0] or best[1])
