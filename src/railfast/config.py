"""params.yaml as typed, validated objects."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError, create_model
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError

from railfast.data.classes import ClassRules
from railfast.data.kinship import Grouping
from railfast.errors import RailfastError, nearest
from railfast.models.catalogue import MODULES, VARIANTS
from railfast.recipe import Augmentation, Recipe, Schedule, Settings
from railfast.studies import STUDIES, Study

DRAWN_SAMPLE = "drawn-sample"
MAX_BUDGETED_EPOCHS = 100


def _one_of(choices: Iterable[str]) -> AfterValidator:
    def check(value: str) -> str:
        if value not in choices:
            raise ValueError(
                f"is not known. The nearest valid value is '{nearest(value, choices)}'"
            )
        return value

    return AfterValidator(check)


def _without_repeats(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names or len(set(names)) < len(names):
        raise ValueError("must list at least one name, and each only once")
    return names


def _some_of(choices: Iterable[str]) -> Any:
    name = Annotated[str, _one_of(choices)]
    return Annotated[tuple[name, ...], AfterValidator(_without_repeats)]


class DataSettings(Settings):
    source: Annotated[str, Field(min_length=1)] = DRAWN_SAMPLE
    sample_photos: Annotated[int, Field(ge=10, le=100_000)] = 600
    classes: ClassRules = ClassRules()

    @property
    def path(self) -> Path:
        return Path(self.source).expanduser()


class SplitSettings(Grouping):
    keep: bool | Path = False
    seed: Annotated[int, Field(ge=0)] = 0


class AugmentSettings(Augmentation):
    copies: Annotated[int, Field(ge=0, le=20)] = 0


class TuneSettings(Settings):
    trials: Annotated[int, Field(ge=0)] = 0


class TrainSettings(Schedule):
    models: _some_of(VARIANTS) = ()  # type: ignore[valid-type]
    seeds: Annotated[int, Field(ge=1)] = 1
    weights: dict[Annotated[str, _one_of({v.base for v in VARIANTS.values()})], Path] = {}  # noqa: RUF012


_SLOT_FIELDS: dict[str, Any] = {
    name: (_some_of(module.allowed_slots), module.default_slots) for name, module in MODULES.items()
}
PlacementSettings: Any = create_model("PlacementSettings", __base__=Settings, **_SLOT_FIELDS)


def _given(settings: BaseModel, keys: Iterable[str]) -> dict[str, Any]:
    return {key: getattr(settings, key) for key in keys if key in settings.model_fields_set}


class Params(Settings):
    """`augment`, `tune` and `train` only override the study: read them through `resolved`."""

    data: DataSettings = DataSettings()
    study: Annotated[str, _one_of(STUDIES)] = "quick"
    split: SplitSettings = SplitSettings()
    augment: AugmentSettings = AugmentSettings()
    tune: TuneSettings = TuneSettings()
    train: TrainSettings = TrainSettings()
    placement: PlacementSettings = PlacementSettings()

    @property
    def resolved(self) -> Study:
        study = STUDIES[self.study]
        schedule = _given(self.train, Schedule.model_fields)
        augment = study.recipe.augment.model_copy(
            update=_given(self.augment, Augmentation.model_fields)
        )
        changes = {
            "recipe": study.recipe.changed(**schedule, augment=augment),
            **_given(self.train, ["models", "seeds"]),
            **_given(self.augment, ["copies"]),
            **_given(self.tune, ["trials"]),
        }
        if "epochs" in schedule:
            changes["photos_seen"] = None
        if "learning_rate" in schedule:
            changes["trials"] = 0
        return study._replace(**changes)

    def recipe(self, training_photos: int) -> Recipe:
        study = self.resolved
        if study.photos_seen is None:
            return study.recipe
        epochs = round(study.photos_seen / training_photos)
        return study.recipe.changed(epochs=min(max(1, epochs), MAX_BUDGETED_EPOCHS))


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        if isinstance(field.default, BaseModel):
            yield from _keys(type(field.default), f"{prefix}{name}.")


def _nearest_key(key: str, model: type[BaseModel]) -> str:
    """A misspelling within the section, or else a key that belongs in another."""
    section, _, name = key.rpartition(".")
    everywhere = {known.rpartition(".")[2]: known for known in _keys(model)}
    beside = {k.rpartition(".")[2]: k for k in _keys(model) if k.rpartition(".")[0] == section}
    for known in (beside, everywhere):
        if close := get_close_matches(name, known, n=1):
            return known[close[0]]
    return beside[nearest(name, beside)]


def _explain(error: ErrorDetails, model: type[BaseModel]) -> str:
    dotted = ".".join(map(str, error["loc"]))
    if error["type"] in ("extra_forbidden", "invalid_key"):
        return f"unknown key '{dotted}'. The nearest valid key is '{_nearest_key(dotted, model)}'."
    key = max((k for k in _keys(model) if f"{dotted}.".startswith(f"{k}.")), key=len, default="top")
    value, limits = error["input"], error.get("ctx", {})
    if error["type"] == "value_error":
        return f"{key}: {value!r} {limits['error']}."
    message = {
        "model_type": "should be a section of `key: value` lines",
        "tuple_type": "should be a list, in square brackets",
    }.get(error["type"], error["msg"].removeprefix("Input "))
    closest = limits.get("ge", limits.get("le"))
    if step := limits.get("multiple_of"):
        closest = max(64, round(float(value) / step) * step)
    if error["type"] == "literal_error":
        closest = repr(nearest(value, limits["expected"].split("'")[1::2]))
    hint = "" if closest is None else f" The nearest valid value is {closest}."
    return f"{key}: {value!r} {message}.{hint}"


def explain(error: ValidationError, model: type[BaseModel]) -> list[str]:
    return [_explain(detail, model) for detail in error.errors()]


def load_params(path: Path = Path("params.yaml")) -> Params:
    try:
        # DVC reads the file with this parser too, so the two cannot disagree.
        return Params.model_validate(YAML(typ="safe").load(path) or {})
    except ValidationError as error:
        raise RailfastError("\n".join(f"{path}: {x}" for x in explain(error, Params))) from None
    except (YAMLError, OSError) as error:
        raise RailfastError(f"{path} cannot be read: {error}") from None
