"""The model names and what each is made of. Free of torch, so that checking a name is instant."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from railfast.errors import RailfastError, nearest

RECOMMENDED = "railfast-n"
DEFAULT_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
TIMM = "timm:"
SCRATCH = "scratch"
SSD_SIZE = 300


class Family(NamedTuple):
    detector: str  # FILE:CLASS in models/families
    arguments: tuple[Any, ...] = ()
    slots: tuple[str, ...] = ()
    memory: float = 1  # of a training step, against the largest YOLO11n variant's
    fixed_size: int | None = None
    fixed_step: bool = True  # every training step runs the same operations on the same shapes


class Module(NamedTuple):
    """A block, and where it goes."""

    block: str  # one of BLOCKS, timm:NAME, or a user's FILE.py:CLASS
    slots: tuple[str, ...]
    options: Mapping[str, Any] = {}
    code: str = ""  # what a user's class is made of


Modules = Mapping[str, Module]


class Variant(NamedTuple):
    name: str
    base: str
    modules: Modules = {}  # noqa: RUF012

    @property
    def backbone(self) -> str | None:
        """The name of its timm backbone, if it has one."""
        named = (m.block[len(TIMM) :] for m in self.modules.values() if m.block.startswith(TIMM))
        return next(named, DEFAULT_BACKBONE if self.base == RECOMMENDED else None)

    def as_record(self) -> dict[str, Any]:
        modules = {k: {**m._asdict(), "slots": list(m.slots)} for k, m in self.modules.items()}
        return {"model": self.name, "base": self.base, "modules": modules}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Variant:
        modules = {
            label: Module(**{**fields, "slots": tuple(fields["slots"])})
            for label, fields in record["modules"].items()
        }
        return cls(record["model"], record["base"], modules)


_LEVELS = ("c3", "c4", "c5", "p3", "p4", "p5")
_UNITS = ("top_down4_units", "p3_units", "p4_units", "p5_units")
DARKNET_SLOTS = (*_LEVELS, "after_up5", "after_up4", "after_down3", "after_down4", "pyramid")
YOLO11_SLOTS = (*_LEVELS, "before_up5", "before_up4", *_UNITS)

FAMILIES = {
    "yolox-nano": Family("yolox:YOLOX", (64, True), DARKNET_SLOTS),
    "yolo11n": Family("yolo11:YOLO11n", (), YOLO11_SLOTS),
    "yolov3": Family("yolov3:YOLOv3", memory=4),
    "yolov4-tiny": Family("yolov3:YOLOv4Tiny"),
    "yolov5s": Family("yolov5:YOLOv5s", (), DARKNET_SLOTS, memory=1.5),
    "yolov7-tiny": Family("yolov5:YOLOv7Tiny"),
    "ssd300": Family("torchvision_models:SSD300", memory=3, fixed_size=SSD_SIZE, fixed_step=False),
    "faster-rcnn": Family("torchvision_models:FasterRCNN", memory=5, fixed_step=False),
    "yolox-tiny": Family("yolox:YOLOX", (96,), DARKNET_SLOTS, memory=1.5),
    "yolox-s": Family("yolox:YOLOX", (128,), DARKNET_SLOTS, memory=1.5),
    "yolov10n": Family("yolov10:YOLOv10n"),
    "ppyoloe-s": Family("ppyoloe:PPYOLOEs", memory=2, fixed_step=False),
    "rtdetr": Family("rtdetr:RTDETR", memory=3, fixed_step=False),
    RECOMMENDED: Family("railfast_n:RailfastN", (), (*YOLO11_SLOTS, "backbone")),
}

BLOCKS = {  # FILE:CLASS in models/attention
    "ca": "coordinate:CoordinateAttention",
    "asff": "asff:ASFF",
    "dhsa": "dhsa:DHSA",
    "bra": "bra:BRA",
    "ppa": "ppa:PPA",
}

MODULES = {
    "backbone_ca": Module("ca", ("c3", "c4", "c5")),
    "neck_ca": Module("ca", ("after_up5", "after_up4")),
    "asff": Module("asff", ("pyramid",)),
    "dhsa": Module("dhsa", ("c5",)),
    "bra": Module("bra", ("before_up5", "before_up4")),
    "ppa": Module("ppa", _UNITS),
}

# Each name's base, then its modules.
PAPER1 = {
    "yolox-nano": ("yolox-nano",),
    "yolox-nano-ca": ("yolox-nano", "backbone_ca", "neck_ca"),
    "yolox-nano-bca-asff": ("yolox-nano", "backbone_ca", "asff"),
    "yolox-nano-ca-asff": ("yolox-nano", "backbone_ca", "neck_ca", "asff"),
}
PAPER2 = {
    "yolo11n": ("yolo11n",),
    "yolo11n-dhsa": ("yolo11n", "dhsa"),
    "yolo11n-bra": ("yolo11n", "bra"),
    "yolo11n-ppa": ("yolo11n", "ppa"),
    "yolo11n-dhsa-bra": ("yolo11n", "dhsa", "bra"),
    "yolo11n-dhsa-ppa": ("yolo11n", "dhsa", "ppa"),
    "yolo11n-bra-ppa": ("yolo11n", "bra", "ppa"),
    "yolo11n-drpa": ("yolo11n", "dhsa", "bra", "ppa"),
}
VARIANTS: dict[str, tuple[str, ...]] = PAPER1 | PAPER2 | {name: (name,) for name in FAMILIES}


def find_variant(name: str, declared: Modules | None = None) -> Variant:
    """`name` is one of VARIANTS, then `-LABEL` for each further module.

    `declared` holds a user's modules, and those of MODULES that they have moved.
    """
    modules = {**MODULES, **(declared or {})}
    for known in sorted(VARIANTS, key=len, reverse=True):
        added = name.removeprefix(known).split("-")[1:]
        base, *labels = *VARIANTS[known], *added
        if name == "-".join([known, *added]) and set(added) <= modules.keys():
            if len(set(labels)) < len(labels):
                raise RailfastError(f"'{name}' holds a module twice.")
            return _with_valid_slots(Variant(name, base, {k: modules[k] for k in labels}))
    raise RailfastError(
        f"There is no model '{name}'. The nearest is '{nearest(name, VARIANTS)}'; "
        "`railfast models` lists them all. Modules of your own are declared in params.yaml."
    )


def slots_for(block: str, slots: Sequence[str]) -> list[str]:
    """Those of a family's `slots` that can hold `block`."""
    if block == "asff" or block.startswith(TIMM):
        return [slot for slot in slots if slot == ("pyramid" if block == "asff" else "backbone")]
    unfit = ("backbone", "pyramid") if block in BLOCKS else ("backbone",)
    return [slot for slot in slots if slot not in unfit]


def _with_valid_slots(variant: Variant) -> Variant:
    for label, module in variant.modules.items():
        fitting = slots_for(module.block, FAMILIES[variant.base].slots)
        for slot in set(module.slots) - set(fitting):
            bases = [name for name, f in FAMILIES.items() if slots_for(module.block, f.slots)]
            remedy = f"The nearest is '{nearest(slot, fitting)}'" if fitting else ""
            raise RailfastError(
                f"{variant.base} has no slot '{slot}' for '{label}'. "
                f"{remedy or 'Use it with ' + ', '.join(bases)}."
            )
    if sum(module.block.startswith(TIMM) for module in variant.modules.values()) > 1:
        raise RailfastError(f"'{variant.name}' has two backbones. Compare them one-at-a-time.")
    return variant


def ablation_names(base: str, factors: Sequence[str], *, factorial: bool) -> tuple[str, ...]:
    """`base`, then `base` with every combination of the factors, or with each one alone."""
    published = {frozenset(parts): name for name, parts in VARIANTS.items()}
    return tuple(
        published.get(frozenset([*VARIANTS.get(base, [base]), *chosen]), "-".join([base, *chosen]))
        for count in range(len(factors) + 1 if factorial else 2)
        for chosen in combinations(factors, count)
    )
