"""The built-in studies: which models, how many seeds, and by what recipe."""

from typing import NamedTuple

from railfast.models.catalogue import PAPER1, PAPER2, VARIANTS
from railfast.recipe import Augmentation, Recipe, SearchSpace


class Study(NamedTuple):
    models: tuple[str, ...]
    seeds: int
    recipe: Recipe
    copies: int = 0  # offline augmented copies of each training photo
    trials: int = 0  # of the search, per family
    space: SearchSpace = SearchSpace()
    photos_seen: int | None = None  # if set, decides the epochs, so that any dataset takes as long


STUDIES = {
    "quick": Study(
        ("yolox-nano", "yolox-nano-ca-asff", "yolo11n", "yolo11n-drpa"),
        seeds=2,
        recipe=Recipe(size=128, learning_rate=0.016),
        copies=1,
        trials=3,
        photos_seen=5760,
    ),
    "paper1": Study(
        (*PAPER1, "ssd300", "faster-rcnn", "yolov3", "yolov4-tiny", "yolov5s", "yolov7-tiny"),
        seeds=3,
        recipe=Recipe(size=640, batch=8, epochs=100).changed(optimizer="adam", learning_rate=1e-3),
        copies=2,
    ),
    "paper2": Study(
        (*PAPER2, "rtdetr", "ppyoloe-s", "yolox-tiny", "yolox-s", "yolov10n"),
        seeds=3,
        recipe=Recipe(size=640, batch=16, epochs=300, augment=Augmentation(mosaic=1)).changed(
            optimizer="sgd"
        ),
    ),
    "full": Study(
        tuple(VARIANTS),
        seeds=5,
        recipe=Recipe(),
        trials=12,
        space=SearchSpace(
            optimizer=("muon", "adamw"),
            weight_decay=(0.2, 2),
            box_gain=(0.5, 2),
            class_gain=(0.5, 2),
            augment_strength=(0.5, 1.5),
        ),
    ),
}
