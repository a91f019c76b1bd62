"""One pass over a user's photos, which yields the dataset, its problems and its near-duplicates."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from railfast.data.annotations import Dataset
from railfast.data.problems import Problems
from railfast.data.reading import read_dataset
from railfast.data.similarity import Signature, signature, similar_pairs


class Survey(NamedTuple):
    dataset: Dataset
    problems: Problems
    similar: list[tuple[int, int]]


def survey(root: Path) -> Survey:
    cv2.setNumThreads(1)  # the photos are already shared out among threads
    signatures: dict[str, Signature] = {}

    def remember(file: str, thumbnail: np.ndarray) -> None:
        signatures[file] = signature(thumbnail)

    dataset, problems = read_dataset(root, remember)
    return Survey(dataset, problems, similar_pairs([signatures[p.file] for p in dataset.photos]))
