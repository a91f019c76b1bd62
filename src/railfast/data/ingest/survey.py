"""One pass over a user's photos, which yields the dataset, its problems and its near-duplicates."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from railfast.data.annotations import Dataset
from railfast.data.ingest.problems import Problems
from railfast.data.ingest.reading import read_dataset
from railfast.data.splitting.similarity import Signatures


class Survey(NamedTuple):
    dataset: Dataset
    problems: Problems
    similar: list[tuple[int, int]]


def survey(root: Path) -> Survey:
    with closing(Signatures()) as signatures:
        dataset, problems = read_dataset(root, signatures.add)
        return Survey(dataset, problems, signatures.similar_pairs([p.file for p in dataset.photos]))
