"""One name per class: spellings merged, then the user's renames and drops."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from railfast.data.annotations import Dataset
from railfast.data.ingest.layout import folded
from railfast.data.ingest.problems import Problems
from railfast.errors import RailfastError, nearest
from railfast.recipe import Settings


class ClassRules(Settings):
    rename: dict[str, str] = {}  # noqa: RUF012  # two classes given one name are merged
    drop: tuple[str, ...] = ()
    defects: tuple[str, ...] = ()  # by their names after renaming


def _relabelled(dataset: Dataset, classes: Iterable[str], names: Mapping[str, str]) -> Dataset:
    """Boxes whose label is not in `names` go."""
    photos = (
        replace(
            photo,
            boxes=tuple(b._replace(label=names[b.label]) for b in photo.boxes if b.label in names),
        )
        for photo in dataset.photos
    )
    return replace(dataset, classes=tuple(dict.fromkeys(classes)), photos=tuple(photos))


def merge_spellings(
    dataset: Dataset, declared: Sequence[str], order: Sequence[str], problems: Problems
) -> Dataset:
    """Name each class by its commonest spelling. Those not in `order` come last, sorted."""
    uses = Counter(dict.fromkeys(declared, 0))
    example = {}
    for photo in dataset.photos:
        for box in photo.boxes:
            uses[box.label] += 1
            example[box.label] = photo.file
    spellings = defaultdict(list)
    for label in sorted(uses, key=lambda label: (-uses[label], label.swapcase())):
        spellings[folded(label)].append(label)

    names: dict[str, str] = {}
    for commonest, *others in spellings.values():
        name = " ".join(commonest.split())
        names |= dict.fromkeys((commonest, *others), name)
        for other in filter(example.__contains__, others):
            message = f"the class '{other}' is read as '{name}' ({uses[other]} boxes)."
            problems.warn(example[other], "class-spelling", message)
    keys = [key for key in (*map(folded, order), *sorted(spellings)) if key in spellings]
    return _relabelled(dataset, (names[spellings[key][0]] for key in keys), names)


def _known(name: str, classes: Sequence[str], key: str) -> str:
    for known in classes:
        if folded(known) == folded(name):
            return known
    raise RailfastError(
        f"data.classes.{key}: the data has no class '{name}'. "
        f"The nearest is '{nearest(name, classes)}'."
    )


def apply_rules(dataset: Dataset, rules: ClassRules) -> Dataset:
    dropped = {_known(name, dataset.classes, "drop") for name in rules.drop}
    renamed = {_known(old, dataset.classes, "rename"): new for old, new in rules.rename.items()}
    names = {name: renamed.get(name, name) for name in dataset.classes if name not in dropped}
    if not names:
        raise RailfastError("params.yaml: data.classes.drop leaves no class. Keep at least one.")
    spelling = {folded(name): name for name in (*names.values(), *renamed.values())}
    names = {old: spelling[folded(new)] for old, new in names.items()}
    known = {names[name]: None for name in dataset.defects if name in names}
    dataset = _relabelled(dataset, names.values(), names)
    defects = tuple(_known(name, dataset.classes, "defects") for name in rules.defects)
    return replace(dataset, defects=defects or tuple(known))


def onto_classes(other: Dataset, study: Dataset, rules: ClassRules) -> tuple[Dataset, list[str]]:
    """`other` under the study's classes and renaming, and the classes that have no place there."""
    renamed = {folded(old): new for old, new in rules.rename.items()}
    known = {folded(name): name for name in study.classes}
    names = {name: known.get(folded(renamed.get(folded(name), name))) for name in other.classes}
    placed = _relabelled(other, study.classes, {old: new for old, new in names.items() if new})
    return placed, [old for old, new in names.items() if not new]
