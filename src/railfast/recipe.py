"""How one model is trained. The defaults are those of `railfast train`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

Probability = Annotated[float, Field(ge=0, le=1)]
Optimizer = Literal["muon", "adamw", "adam", "sgd"]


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


def _scaled(settings: BaseModel, key: str, factor: float) -> float:
    limits = [rule.le for rule in type(settings).model_fields[key].metadata if hasattr(rule, "le")]
    return float(min([getattr(settings, key) * factor, *limits]))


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

    def stronger(self, factor: float) -> Augmentation:
        """Every change that has a size or a chance, within its limits. Flips stay as they are."""
        fixed = ("flip", "flip_vertical", "min_visible")
        return self.model_copy(
            update={k: _scaled(self, k, factor) for k, _ in self if k not in fixed}
        )


class Schedule(Settings):
    size: Annotated[int, Field(ge=64, le=4096, multiple_of=32)] = 640
    epochs: Annotated[int, Field(ge=1)] = 100
    batch: Annotated[int, Field(ge=2)] = 16
    optimizer: Optimizer = "muon"
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.004
    weight_decay: Annotated[float, Field(ge=0, le=1)] = 0.05
    box_gain: Annotated[float, Field(gt=0)] = 1.0  # multiplies the model's own
    class_gain: Annotated[float, Field(gt=0)] = 1.0


class Recipe(Schedule):
    augment: Augmentation = Augmentation()

    def changed(self, **changes: Any) -> Recipe:
        """Another optimiser brings its own rate and decay, unless those are changed too."""
        optimizer = changes.get("optimizer", self.optimizer)
        usual = USUAL_RATES.get(optimizer, {}) if optimizer != self.optimizer else {}
        return Recipe(**{**dict(self), **usual, **changes})

    def tuned(self, choices: Mapping[str, Any]) -> Recipe:
        """At one point of a `SearchSpace`."""
        factors = dict(choices)
        recipe = self.changed(optimizer=factors.pop("optimizer", self.optimizer))
        augment = self.augment.stronger(factors.pop("augment_strength", 1))
        return recipe.changed(
            **{k: _scaled(recipe, k, x) for k, x in factors.items()}, augment=augment
        )


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if not 0 < ends[0] <= ends[1]:
        raise ValueError("should be [lowest, highest], both above 0")
    return ends


Factors = Annotated[tuple[float, float], AfterValidator(_ascending)]


class SearchSpace(Settings):
    """Each range multiplies the recipe's value, so that one space suits every optimiser."""

    optimizer: tuple[Optimizer, ...] = ()
    learning_rate: Factors = (0.5, 2)
    weight_decay: Factors = (1, 1)
    box_gain: Factors = (1, 1)
    class_gain: Factors = (1, 1)
    augment_strength: Factors = (1, 1)

    def varied(self) -> dict[str, Any]:
        return {name: choices for name, choices in self if choices not in ((), (1, 1))}


def epochs_for_pretrained(photos: int) -> int:
    """More photos need more steps, but fewer passes."""
    return min(max(round(700 / photos**0.5), 12), 150)


USUAL_RATES = {
    "muon": {"learning_rate": Schedule().learning_rate, "weight_decay": Schedule().weight_decay},
    "adamw": {"learning_rate": 0.002, "weight_decay": 0.05},
    "adam": {"learning_rate": 0.001, "weight_decay": 5e-4},
    "sgd": {"learning_rate": 0.01, "weight_decay": 5e-4},
}
