"""A second dataset to test on, less any photo that is kin to one of the study's own."""

from dataclasses import replace
from pathlib import Path

from railfast.data.annotations import Dataset
from railfast.data.classes import ClassRules, onto_classes
from railfast.data.grouping import connected_groups
from railfast.data.images import read_thumbnail
from railfast.data.kinship import Grouping, find_links
from railfast.data.reading import read_dataset
from railfast.data.similarity import Signature, signature, similar_pairs
from railfast.errors import RailfastError
from railfast.parallel import map_threads


def read_external(
    root: Path, source: Path, own: Dataset, rules: ClassRules, burst_seconds: float
) -> tuple[Dataset, list[int], list[str]]:
    """The photos under the study's classes, their groups, and notes on what was left out."""
    signatures: dict[str, Signature] = {}
    found, problems = read_dataset(root, lambda file, x: signatures.update({file: signature(x)}))
    problems.raise_errors(source)
    dataset, unknown = onto_classes(found, own, rules)

    photos = (*dataset.photos, *own.photos)
    ours = map_threads(lambda photo: signature(read_thumbnail(own.path(photo))[0]), own.photos)
    similar = similar_pairs([*(signatures[photo.file] for photo in dataset.photos), *ours])
    links = find_links(photos, similar, Grouping(burst_seconds=burst_seconds))
    groups, count = connected_groups(len(photos), links).tolist(), len(dataset.photos)
    seen = set(groups[count:])
    kept = [index for index in range(count) if groups[index] not in seen]

    notes = [
        f"{count - len(kept)} of its {count} photos overlap with the study's, and are left out."
    ]
    if unknown:
        notes.append(f"Boxes of classes that the study lacks are left out: {', '.join(unknown)}.")
    if not any(dataset.photos[index].has_targets for index in kept):
        raise RailfastError(" ".join([f"{source} has nothing left to test on.", *notes]))
    return replace(dataset.at(kept), defects=own.defects), [groups[i] for i in kept], notes
