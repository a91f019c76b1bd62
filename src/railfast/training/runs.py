"""What determines a training run, and the record that a finished one leaves."""

import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from railfast.data.annotations import Dataset
from railfast.models.catalogue import SCRATCH, Modules, Variant, find_variant
from railfast.models.sources import model_digest
from railfast.models.weights import weights_file
from railfast.recipe import Recipe
from railfast.storage import digest, file_digest, read_record, replacing, source_digest
from railfast.workspace import CHECKPOINT, RECORD, RUN_FILES

TRAINING_SOURCE = (
    "data/augmenting/augment.py",
    "data/images.py",
    "data/augmenting/loading.py",
    "evaluation/matching.py",
    "evaluation/metrics.py",
    "hardware.py",
    "inference/postprocess.py",
    "inference/predictor.py",
    "inference/pytorch.py",
    "training/loop.py",
    "training/muon.py",
    "training/optimizers.py",
    "training/replay.py",
    "training/trainer.py",
)


@dataclass(frozen=True)
class TrainingData:
    """All that training may see. There is no place here for the test split."""

    train: tuple[Dataset, ...]  # the training split, then any offline copies of it
    val: Dataset
    source: Path | None = None  # what the user gave, if not the datasets' root

    @property
    def digest(self) -> str:
        return digest([dataset.digest for dataset in (*self.train, self.val)])

    @property
    def training_photos(self) -> int:
        return sum(len(dataset.photos) for dataset in self.train)


@dataclass(frozen=True)
class Run:
    model: str
    seed: int
    recipe: Recipe
    data: TrainingData
    declared: Modules = field(default_factory=dict)  # the user's own modules, and moved ones
    weights: Path | Literal["scratch"] | None = None  # by default, ImageNet's for a timm backbone
    tag: str = ""  # of its arrangement of the photos

    @cached_property
    def variant(self) -> Variant:
        return find_variant(self.model, self.declared)

    @property
    def start(self) -> str:
        if isinstance(self.weights, Path):
            return file_digest(weights_file(self.weights))
        return "imagenet" if self.variant.backbone and not self.weights else SCRATCH

    @property
    def name(self) -> str:
        return f"{self.model}-seed{self.seed}-{self.tag}".removesuffix("-")

    @cached_property
    def definition(self) -> dict[str, Any]:
        return {
            **self.variant.as_record(),
            "seed": self.seed,
            "recipe": self.recipe.model_dump(),
            "start": self.start,
            "data_hash": self.data.digest,
            "source_hash": digest([source_digest(*TRAINING_SOURCE), model_digest(self.variant)]),
        }

    @property
    def fingerprint(self) -> str:
        return digest(self.definition)[:12]

    def folder_in(self, store: Path) -> Path:
        return store / f"{self.name}-{self.fingerprint}"


def is_finished(folder: Path) -> bool:
    return (folder / RECORD).exists()


def copy_run(run: Run, source: Path, target: Path) -> None:
    """Only if `source` holds this very run, finished, and `target` does not."""
    there = is_finished(source) and all((source / file).exists() for file in RUN_FILES)
    if (
        there
        and read_record(source / RECORD)["fingerprint"] == run.fingerprint
        and not is_finished(target)
    ):
        for file in RUN_FILES:
            with replacing(target / file) as scratch:
                shutil.copyfile(source / file, scratch)


def holds_run(folder: Path) -> bool:
    return is_finished(folder) or (folder / CHECKPOINT).exists()
