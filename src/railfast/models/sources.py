"""A digest of the code that builds one model, so that an edit retrains only what it affects."""

import re
from functools import cache
from pathlib import Path

from railfast.models.catalogue import BLOCKS, FAMILIES, Variant
from railfast.storage import digest

_HERE = Path(__file__).parent
_IMPORT = re.compile(r"^from railfast\.models\.?([\w.]*) import ([\w, ]*)", re.MULTILINE)


@cache
def _with_imports(module: str) -> frozenset[Path]:
    file = _HERE / f"{module.strip('.').replace('.', '/')}.py"
    if not file.exists() or file.stem == "catalogue":  # a run records its own entry of that
        return frozenset()
    imported = (
        name
        for package, names in _IMPORT.findall(file.read_text(encoding="utf-8"))
        for name in (package, *(f"{package}.{name.strip()}" for name in names.split(",")))
    )
    return frozenset([file]).union(*map(_with_imports, imported))


def model_digest(variant: Variant) -> str:
    family = FAMILIES[variant.base]
    blocks = (f"attention.{BLOCKS[m.block]}" for m in variant.modules.values() if m.block in BLOCKS)
    roots = ("starts", f"families.{family.detector}", *blocks)
    files = frozenset().union(*(_with_imports(root.partition(":")[0]) for root in roots))
    texts = [file.read_text(encoding="utf-8") for file in sorted(files)]
    return digest([family.detector, family.arguments, family.fixed_size, variant.backbone, texts])
