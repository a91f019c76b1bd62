"""Offline augmentation: changed copies of the training photos, and a preview of online batches."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import cv2
import numpy as np

from railfast.data.annotations import Box, Dataset, Photo
from railfast.data.augmenting.augment import Augmenter, Example
from railfast.data.augmenting.loading import TrainingBatches, as_example
from railfast.data.images import read_image, write_jpeg
from railfast.data.sheet import TILE, TILES, draw_boxes, write_sheet
from railfast.parallel import map_threads
from railfast.recipe import Recipe
from railfast.storage import file_digest


def _boxes(example: Example, classes: Sequence[str]) -> tuple[Box, ...]:
    pairs = zip(example.labels, example.boxes.round(2).tolist(), strict=True)
    return tuple(Box(classes[label], *corners) for label, corners in pairs)


def expand(train: Dataset, copies: int, recipe: Recipe, folder: Path) -> Dataset:
    """Write `copies` changed versions of each photo into `folder`, at the training size."""
    # Training zooms and shifts every copy again, so the copies stay close to their originals.
    gentle = {"scale": recipe.augment.scale / 4, "shift": recipe.augment.shift / 2}
    augmenter = Augmenter(recipe.augment.model_copy(update=gentle), recipe.size)

    def decode(photo: Photo) -> Example:
        return as_example(train, photo, read_image(train.path(photo), recipe.size)[0])

    written = []
    for index, original in enumerate(map_threads(decode, train.photos if copies else ())):
        for copy in range(copies):
            example = augmenter([original], np.random.default_rng((index, copy)))
            path = folder / f"{index:06}-{copy}.jpg"
            write_jpeg(path, example.pixels)
            boxes = _boxes(example, train.classes)
            written.append(Photo(path.name, recipe.size, recipe.size, boxes, file_digest(path)))
    return replace(train, root=folder, photos=tuple(written))


def write_preview(batches: TrainingBatches, classes: Sequence[str], path: Path) -> None:
    """The first examples of a run, as the model will see them."""
    examples = chain.from_iterable(map(batches.examples, range(len(batches))))
    scale = TILE / batches.recipe.size
    tiles = [
        draw_boxes(cv2.resize(each.pixels, (TILE, TILE)), _boxes(each, classes), scale, classes)
        for each in islice(examples, TILES)
    ]
    write_sheet(tiles, path)
