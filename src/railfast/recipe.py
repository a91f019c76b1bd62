"""How one model is trained. The defaults are those of `railfast train`."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Probability = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Augmentation(Settings):
    mosaic: Probability = 1.0
    flip: Probability = 0.5
    flip_vertical: Probability = 0.0
    shift: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    scale: Annotated[float, Field(ge=0, le=0.9)] = 0.5
    rotate: Annotated[float, Field(ge=0, le=180)] = 0.0
    min_visible: Annotated[float, Field(gt=0, le=1)] = 0.7
    colour: Probability = 0.5
    brightness: Probability = 0.3
    contrast: Probability = 0.3
    noise: Probability = 0.02
    motion_blur: Probability = 0.02
    rain: Probability = 0.02
    low_light: Probability = 0.02


class Recipe(Settings):
    size: Annotated[int, Field(ge=64, le=4096, multiple_of=32)] = 640
    epochs: Annotated[int, Field(ge=1)] = 100
    batch: Annotated[int, Field(ge=2)] = 16
    optimizer: Literal["muon", "adamw", "adam", "sgd"] = "muon"
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.004
    weight_decay: Annotated[float, Field(ge=0, le=1)] = 0.05
    augment: Augmentation = Augmentation()
