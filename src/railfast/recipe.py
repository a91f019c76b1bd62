"""How one model is trained. The defaults are those of `railfast train`."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

Probability = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {k: v for k, v in given.items() if v is not None or k not in cls.model_fields}


class Augmentation(Settings):
    mosaic: Probability = 0.5
    flip: Probability = 0.5
    flip_vertical: Probability = 0.0
    shift: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    scale: Annotated[float, Field(ge=0, le=0.9)] = 0.5
    rotate: Annotated[float, Field(ge=0, le=180)] = 0.0
    min_visible: Annotated[float, Field(gt=0, le=1)] = 0.9
    colour: Probability = 0.5
    brightness: Probability = 0.3
    contrast: Probability = 0.3
    noise: Probability = 0.02
    motion_blur: Probability = 0.02
    rain: Probability = 0.02
    low_light: Probability = 0.02


class Schedule(Settings):
    size: Annotated[int, Field(ge=64, le=4096, multiple_of=32)] = 640
    epochs: Annotated[int, Field(ge=1)] = 100
    batch: Annotated[int, Field(ge=2)] = 16
    optimizer: Literal["muon", "adamw", "adam", "sgd"] = "muon"
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.004
    weight_decay: Annotated[float, Field(ge=0, le=1)] = 0.05


class Recipe(Schedule):
    augment: Augmentation = Augmentation()

    def changed(self, **changes: Any) -> "Recipe":
        """Another optimiser brings its own rate and decay, unless those are changed too."""
        optimizer = changes.get("optimizer", self.optimizer)
        usual = USUAL_RATES.get(optimizer, {}) if optimizer != self.optimizer else {}
        return Recipe(**{**dict(self), **usual, **changes})


def epochs_for_pretrained(photos: int) -> int:
    """More photos need more steps, but fewer passes."""
    return min(max(round(700 / photos**0.5), 12), 150)


USUAL_RATES = {
    "muon": {"learning_rate": Schedule().learning_rate, "weight_decay": Schedule().weight_decay},
    "adamw": {"learning_rate": 0.002, "weight_decay": 0.05},
    "adam": {"learning_rate": 0.001, "weight_decay": 5e-4},
    "sgd": {"learning_rate": 0.01, "weight_decay": 5e-4},
}
