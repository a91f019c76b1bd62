"""The model names and what each is made of. Free of torch, so that checking a name is instant."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from railfast.errors import RailfastError, nearest

Placement = Mapping[str, Sequence[str]]


class Variant(NamedTuple):
    base: str
    modules: tuple[str, ...] = ()


class AddedModule(NamedTuple):
    default_slots: tuple[str, ...]
    allowed_slots: tuple[str, ...]


_LEVELS = ("c3", "c4", "c5", "p3", "p4", "p5")
_YOLO11_UNITS = ("top_down4_units", "p3_units", "p4_units", "p5_units")
_YOLOX_SLOTS = (*_LEVELS, "after_up5", "after_up4", "after_down3", "after_down4")
_YOLO11_SLOTS = (*_LEVELS, "before_up5", "before_up4", *_YOLO11_UNITS)

MODULES = {
    "backbone_ca": AddedModule(("c3", "c4", "c5"), _YOLOX_SLOTS),
    "neck_ca": AddedModule(("after_up5", "after_up4"), _YOLOX_SLOTS),
    "asff": AddedModule(("pyramid",), ("pyramid",)),
    "dhsa": AddedModule(("c5",), _YOLO11_SLOTS),
    "bra": AddedModule(("before_up5", "before_up4"), _YOLO11_SLOTS),
    "ppa": AddedModule(_YOLO11_UNITS, _YOLO11_SLOTS),
}

VARIANTS = {
    "yolox-nano": Variant("yolox-nano"),
    "yolox-nano-ca": Variant("yolox-nano", ("backbone_ca", "neck_ca")),
    "yolox-nano-bca-asff": Variant("yolox-nano", ("backbone_ca", "asff")),
    "yolox-nano-ca-asff": Variant("yolox-nano", ("backbone_ca", "neck_ca", "asff")),
    "yolo11n": Variant("yolo11n"),
    "yolo11n-dhsa": Variant("yolo11n", ("dhsa",)),
    "yolo11n-bra": Variant("yolo11n", ("bra",)),
    "yolo11n-ppa": Variant("yolo11n", ("ppa",)),
    "yolo11n-dhsa-bra": Variant("yolo11n", ("dhsa", "bra")),
    "yolo11n-dhsa-ppa": Variant("yolo11n", ("dhsa", "ppa")),
    "yolo11n-bra-ppa": Variant("yolo11n", ("bra", "ppa")),
    "yolo11n-drpa": Variant("yolo11n", ("dhsa", "bra", "ppa")),
}


def find_variant(name: str) -> Variant:
    if name not in VARIANTS:
        raise RailfastError(
            f"There is no model '{name}'. The nearest is '{nearest(name, VARIANTS)}'; "
            "`railfast models` lists them all."
        )
    return VARIANTS[name]


def placement_of(name: str, moved: Placement | None = None) -> dict[str, list[str]]:
    """The slots of each module in the named model: the defaults, unless `moved` names others."""
    return {
        module: list((moved or {}).get(module, MODULES[module].default_slots))
        for module in find_variant(name).modules
    }
