"""Photos decoded once, and the training batches made from them."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from railfast.data.annotations import Dataset, Photo
from railfast.data.augmenting.augment import HIDDEN, Augmenter, Example
from railfast.data.images import Resized, fitted_size, pad_to_square, read_image
from railfast.parallel import map_threads
from railfast.recipe import Recipe
from railfast.storage import digest, replacing, source_digest

MOSAIC_FREE_SHARE = 0.1  # the last epochs see whole photos, as the finished model will

Batch = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def as_example(dataset: Dataset, photo: Photo, pixels: np.ndarray) -> Example:
    scale = np.tile(np.array(pixels.shape[1::-1]) / (photo.width, photo.height), 2)
    labels = np.where([box.crowd for box in photo.boxes], HIDDEN, dataset.labels(photo))
    return Example(pixels, photo.xyxy * scale, labels)


class DecodedPhotos:
    """A dataset at training size in a memory-mapped file, which runs and workers share."""

    def __init__(self, dataset: Dataset, size: int, folder: Path) -> None:
        self.dataset, self.size = dataset, size
        contents = [photo.digest for photo in dataset.photos]
        self.file = folder / f"{digest([contents, size, source_digest('data/images.py')])}.rgb"
        with FileLock(self.file.with_suffix(".lock")):
            if not self.file.exists():
                with replacing(self.file) as scratch, scratch.open("wb") as file:
                    file.writelines(map_threads(self._decode, dataset.photos))

    def _decode(self, photo: Photo) -> bytes:
        return pad_to_square(read_image(self.dataset.path(photo), self.size)[0]).tobytes()

    @cached_property
    def _squares(self) -> np.ndarray:
        return np.asarray(np.memmap(self.file, np.uint8, "r")).reshape(-1, self.size, self.size, 3)

    def __getstate__(self) -> dict[str, Any]:
        # A loader worker maps the file itself, instead of receiving a copy.
        return {key: value for key, value in vars(self).items() if key != "_squares"}

    def __len__(self) -> int:
        return len(self.dataset.photos)

    def __getitem__(self, index: int) -> Example:
        photo = self.dataset.photos[index]
        width, height = fitted_size(photo.width, photo.height, self.size)
        return as_example(self.dataset, photo, self._squares[index, :height, :width])

    def resized(self) -> Iterator[Resized]:
        for index, photo in enumerate(self.dataset.photos):
            yield Resized(self[index].pixels, (photo.width, photo.height))


class TrainingBatches:
    """Every batch of a run, by step number.

    A batch depends on the seed and the step alone, so variants see equal batches, and neither the
    number of loader workers nor a restart changes anything.
    """

    def __init__(self, parts: Sequence[Dataset], recipe: Recipe, seed: int, cache: Path) -> None:
        sources = [DecodedPhotos(part, recipe.size, cache) for part in parts if part.photos]
        self.photos = [(source, index) for source in sources for index in range(len(source))]
        self.recipe, self.seed = recipe, seed
        self.steps_per_epoch = math.ceil(len(self.photos) / recipe.batch)
        self.augmenter = Augmenter(recipe.augment, recipe.size)

    def __len__(self) -> int:
        return self.steps_per_epoch * self.recipe.epochs

    def __getitem__(self, step: int) -> Batch:
        """Images (batch, size, size, 3), then boxes, labels and presence padded to one length."""
        examples = list(self.examples(step))
        longest = max(1, *(len(example.labels) for example in examples))
        boxes = np.zeros((len(examples), longest, 4), np.float32)
        labels = np.zeros((len(examples), longest), np.int64)
        present = np.zeros((len(examples), longest), bool)
        for row, example in enumerate(examples):
            count = len(example.labels)
            boxes[row, :count], labels[row, :count] = example.boxes, example.labels
            present[row, :count] = True
        return np.stack([example.pixels for example in examples]), boxes, labels, present

    def examples(self, step: int) -> Iterator[Example]:
        epoch, position = divmod(step, self.steps_per_epoch)
        order = np.random.default_rng((self.seed, epoch, 0)).permutation(len(self.photos))
        rng = np.random.default_rng((self.seed, epoch, 1 + position))
        with_mosaic = epoch < (1 - MOSAIC_FREE_SHARE) * self.recipe.epochs
        # The last batch wraps round: a batch of one would break BatchNorm.
        places = np.arange(self.recipe.batch) + position * self.recipe.batch
        for first in order.take(places, mode="wrap"):
            mosaic = with_mosaic and rng.random() < self.recipe.augment.mosaic
            others = rng.integers(len(self.photos), size=3 * mosaic)
            chosen = (self.photos[index] for index in rng.permutation([first, *others]))
            yield self.augmenter([source[index] for source, index in chosen], rng)
