"""params.yaml as typed, validated objects."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, JsonValue, ValidationError, create_model
from ruamel.yaml import YAML, YAMLError

from railfast.data.ingest.classes import ClassRules
from railfast.data.splitting.kinship import Grouping
from railfast.errors import RailfastError, nearest
from railfast.explaining import explain
from railfast.models import catalogue
from railfast.models.catalogue import BLOCKS, FAMILIES, MODULES, TIMM, Module, Modules, find_variant
from railfast.models.own_code import code_of
from railfast.recipe import Augmentation, Recipe, Schedule, SearchSpace, Settings
from railfast.studies import STUDIES, Study
from railfast.workspace import PARAMS, located

DRAWN_SAMPLE = "drawn-sample"
MAX_BUDGETED_EPOCHS = 100
MAX_FACTORIAL = 6
OVERRIDES = "RAILFAST_OVERRIDES"  # JSON that takes precedence over the file, set by deployments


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


Names = Annotated[tuple[str, ...], AfterValidator(_without_repeats)]


def _some_of(choices: Iterable[str]) -> Any:
    name = Annotated[str, _one_of(choices)]
    return Annotated[tuple[name, ...], AfterValidator(_without_repeats)]


class DataSettings(Settings):
    source: Annotated[str, Field(min_length=1)] = DRAWN_SAMPLE
    sample_photos: Annotated[int, Field(ge=10, le=100_000)] = 600
    classes: ClassRules = ClassRules()


class SplitSettings(Grouping):
    keep: bool | Path = False
    seed: Annotated[int, Field(ge=0)] = 0
    folds: Annotated[int, Field(ge=2, le=20)] | None = None


class AugmentSettings(Augmentation):
    copies: Annotated[int, Field(ge=0, le=20)] = 0


class TuneSettings(Settings):
    trials: Annotated[int, Field(ge=0)] = 0
    space: SearchSpace = SearchSpace()
    per_variant: bool = False


Positive = Annotated[float, Field(gt=0)]


class EvaluateSettings(Settings):
    metric: Literal["map50_95", "map50"] = "map50_95"
    false_alarms_per_photo: Positive | None = None
    false_alarms_per_km: Positive | None = None
    metres_per_photo: Positive | None = None
    conditions: bool = True
    external: Path | None = None
    leakage: tuple[str, ...] = ()

    @property
    def budget(self) -> float | None:
        """In false alarms per photo."""
        if not self.false_alarms_per_km:
            return self.false_alarms_per_photo
        if self.false_alarms_per_photo or not self.metres_per_photo:
            raise RailfastError("false_alarms_per_km needs metres_per_photo, and no other budget.")
        return self.false_alarms_per_km * self.metres_per_photo / 1000


class ReleaseSettings(Settings):
    format: Literal["onnx", "openvino", "none"] = "onnx"
    int8: bool = False
    min_fps: Positive | None = None
    max_size_kb: Positive | None = None
    min_defect_recall: Annotated[float, Field(gt=0, le=1)] | None = None


class ComputeSettings(Settings):
    scheduler: str | None = None
    threads: Annotated[int, Field(ge=1)] | None = None
    runs_per_gpu: Annotated[int, Field(ge=1, le=16)] = 1


class TrainSettings(Schedule):
    models: Names = ()
    seeds: Annotated[int, Field(ge=1)] = 1
    weights: dict[str, Literal["scratch"] | Path] = {}  # noqa: RUF012


def _label(label: str) -> str:
    if label in (*MODULES, "default") or not re.fullmatch("[a-z][a-z0-9_]{0,23}", label):
        raise ValueError("must be a new name, of up to 24 lower-case letters, digits and _")
    return label


def _block(block: str) -> str:
    if not (block in BLOCKS or re.fullmatch(rf"{TIMM}[\w.]+|.+\.py:\w+", block)):
        raise ValueError(f"should be FILE.py:CLASS, timm:NAME or one of {', '.join(BLOCKS)}")
    return block


class ModuleSettings(Settings):
    block: Annotated[str, AfterValidator(_block)]
    slots: Names = ()
    options: dict[str, JsonValue] = {}  # noqa: RUF012

    def as_module(self) -> Module:
        own = self.block not in BLOCKS and not self.block.startswith(TIMM)
        slots = self.slots or (("backbone",) if self.block.startswith(TIMM) else ())
        if not slots:
            raise RailfastError("needs `slots`, such as [c5]. docs/models.md lists them.")
        if self.options and not own:
            raise RailfastError("only a block of your own takes `options`.")
        return Module(self.block, slots, self.options, code_of(self.block) if own else "")


class AblationSettings(Settings):
    base: str = "yolo11n"
    factors: Names = ()
    design: Literal["factorial", "one-at-a-time"] = "factorial"


_ALL_SLOTS = tuple({slot: None for family in FAMILIES.values() for slot in family.slots})
_SLOT_FIELDS: dict[str, Any] = {
    name: (_some_of(catalogue.slots_for(module.block, _ALL_SLOTS)), module.slots)
    for name, module in MODULES.items()
}
PlacementSettings: Any = create_model("PlacementSettings", __base__=Settings, **_SLOT_FIELDS)


def _given(settings: BaseModel, keys: Iterable[str]) -> dict[str, Any]:
    return {key: getattr(settings, key) for key in keys if key in settings.model_fields_set}


@contextmanager
def _under(key: str) -> Iterator[None]:
    try:
        yield
    except RailfastError as error:
        raise RailfastError(f"{key}: {error}") from None


class Params(Settings):
    """`augment`, `tune` and `train` only override the study: read them through `resolved`."""

    data: DataSettings = DataSettings()
    study: Annotated[str, _one_of(STUDIES)] = "quick"
    split: SplitSettings = SplitSettings()
    augment: AugmentSettings = AugmentSettings()
    tune: TuneSettings = TuneSettings()
    train: TrainSettings = TrainSettings()
    placement: PlacementSettings = PlacementSettings()
    modules: dict[Annotated[str, AfterValidator(_label)], ModuleSettings] = {}  # noqa: RUF012
    ablation: AblationSettings = AblationSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    release: ReleaseSettings = ReleaseSettings()
    compute: ComputeSettings = ComputeSettings()

    @cached_property
    def declared(self) -> Modules:
        """Every module that a model's name may hold."""
        modules = {label: MODULES[label]._replace(slots=slots) for label, slots in self.placement}
        for label, settings in self.modules.items():
            with _under(f"modules.{label}"):
                modules[label] = settings.as_module()
        return modules

    def _models(self) -> tuple[str, ...]:
        models = self.train.models
        if factors := self.ablation.factors:
            factorial = self.ablation.design == "factorial"
            models = (
                catalogue.ablation_names(self.ablation.base, factors, factorial=factorial) + models
            )
        if not self.train.models:
            own_data = self.data.source != DRAWN_SAMPLE
            models = (models or STUDIES[self.study].models) + (catalogue.RECOMMENDED,) * own_data
        return tuple(dict.fromkeys(models))

    def check(self) -> None:
        """What no single key can show to be wrong."""
        self._check_models()
        with _under("evaluate"):
            for model in set(self.evaluate.leakage) - set(self._models()):
                raise RailfastError(f"leakage: '{model}' is not one of the study's models.")
            needs_defects = self.evaluate.budget or self.release.min_defect_recall
        if needs_defects and self.data.source != DRAWN_SAMPLE and not self.data.classes.defects:
            raise RailfastError("data.classes.defects must name the classes that raise an alarm.")
        if self.release.int8 and self.release.format != "openvino":
            raise RailfastError("release.int8 needs release.format to be openvino.")

    def _check_models(self) -> None:
        declared, ablation = self.declared, self.ablation
        with _under("ablation.factors"):
            for factor in set(ablation.factors) - declared.keys():
                raise RailfastError(
                    f"'{factor}' is not a module. The nearest is '{nearest(factor, declared)}'."
                )
            if ablation.design == "factorial" and len(ablation.factors) > MAX_FACTORIAL:
                raise RailfastError(f"a factorial takes up to {MAX_FACTORIAL}. Use one-at-a-time.")
        named = {
            "ablation.base": [ablation.base],
            "train.models": self.train.models,
            "train.weights": self.train.weights,
            "modules": self._models(),
        }
        for key, names in named.items():
            with _under(key):
                for name in names:
                    find_variant(name, declared)

    @property
    def tuned_models(self) -> list[str]:
        study = self.resolved
        if not (study.trials and study.space.varied()):
            return []
        bases = {find_variant(name, self.declared).base: None for name in study.models}
        return list(study.models if self.tune.per_variant else bases)

    def weights_for(self, model: str) -> Path | Literal["scratch"] | None:
        weights = self.train.weights
        given = weights.get(model, weights.get(find_variant(model, self.declared).base))
        return located(given) if isinstance(given, Path) else given

    @property
    def resolved(self) -> Study:
        study = STUDIES[self.study]
        schedule = _given(self.train, Schedule.model_fields)
        augment = study.recipe.augment.model_copy(
            update=_given(self.augment, Augmentation.model_fields)
        )
        changes = {
            "recipe": study.recipe.changed(**schedule, augment=augment),
            "models": self._models(),
            **_given(self.train, ["seeds"]),
            **_given(self.augment, ["copies"]),
            **_given(self.tune, ["trials"]),
        }
        if "epochs" in schedule:
            changes["photos_seen"] = None
        # What the user has set is not searched, and a rate only makes sense for its optimiser.
        settled = {
            *schedule,
            *["optimizer"] * bool(schedule.keys() & {"learning_rate", "weight_decay"}),
        }
        space = dict(study.space) | _given(self.tune.space, SearchSpace.model_fields)
        space |= {key: () if key == "optimizer" else (1, 1) for key in settled & space.keys()}
        changes["space"] = SearchSpace(**space)
        return study._replace(**changes)

    def recipe(self, training_photos: int) -> Recipe:
        study = self.resolved
        if study.photos_seen is None:
            return study.recipe
        epochs = round(study.photos_seen / training_photos)
        return study.recipe.changed(epochs=min(max(1, epochs), MAX_BUDGETED_EPOCHS))


def _merged(given: Any, overrides: Any) -> Any:
    if not isinstance(overrides, dict):
        return overrides
    if not isinstance(given, dict):
        return overrides if given is None else given
    return given | {key: _merged(given.get(key), value) for key, value in overrides.items()}


def load_params(path: Path = PARAMS) -> Params:
    try:
        # DVC reads the file with this parser too, so the two cannot disagree.
        given = YAML(typ="safe").load(path) or {}
        params = Params.model_validate(_merged(given, json.loads(os.environ.get(OVERRIDES, "{}"))))
    except ValidationError as error:
        raise RailfastError("\n".join(f"{path}: {x}" for x in explain(error, Params))) from None
    except (YAMLError, OSError) as error:
        raise RailfastError(f"{path} cannot be read: {error}") from None
    with _under(str(path)):
        params.check()
    return params
