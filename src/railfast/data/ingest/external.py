"""A second dataset to test on, less any photo that is kin to one of the study's own."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from railfast.data.annotations import Dataset
from railfast.data.images import read_thumbnail
from railfast.data.ingest.classes import ClassRules, onto_classes
from railfast.data.ingest.reading import read_dataset
from railfast.data.splitting.grouping import connected_groups
from railfast.data.splitting.kinship import Grouping, find_links
from railfast.data.splitting.similarity import Signatures
from railfast.errors import RailfastError
from railfast.parallel import map_threads


def read_external(
    root: Path, source: Path, own: Dataset, rules: ClassRules, burst_seconds: float
) -> tuple[Dataset, list[int], list[str]]:
    """The photos under the study's classes, their groups, and notes on what was left out."""
    with closing(Signatures()) as signatures:
        found, problems = read_dataset(root, signatures.add)
        problems.raise_errors(source)
        ours = [own.path(photo).absolute() for photo in own.photos]  # unlike any of their names
        list(map_threads(lambda path: signatures.add(str(path), read_thumbnail(path)[0]), ours))
        similar = signatures.similar_pairs([*(p.file for p in found.photos), *map(str, ours)])
    dataset, unknown = onto_classes(found, own, rules)
    photos = (*dataset.photos, *own.photos)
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
