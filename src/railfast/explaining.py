"""Settings that do not validate, in words that name the key and the nearest valid value."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from railfast.errors import nearest


def dotted_keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        if isinstance(field.default, BaseModel):
            yield from dotted_keys(type(field.default), f"{prefix}{name}.")


def _nearest_key(key: str, model: type[BaseModel]) -> str:
    """A misspelling within the section, or else a key that belongs in another."""
    section, _, name = key.rpartition(".")
    everywhere = {known.rpartition(".")[2]: known for known in dotted_keys(model)}
    beside = {
        k.rpartition(".")[2]: k for k in dotted_keys(model) if k.rpartition(".")[0] == section
    }
    for known in (beside, everywhere):
        if close := get_close_matches(name, known, n=1):
            return known[close[0]]
    return beside[nearest(name, beside)]


def _explain(error: ErrorDetails, model: type[BaseModel]) -> str:
    dotted = ".".join(map(str, error["loc"]))
    if dotted.startswith("modules.") and len(error["loc"]) > 2 and "[key]" not in error["loc"]:
        _, each_module = get_args(model.model_fields["modules"].annotation)
        inner = _explain({**error, "loc": error["loc"][2:]}, each_module)
        return f"modules.{error['loc'][1]}: {inner}"
    if error["type"] == "missing":
        return f"'{dotted}' must be given."
    if error["type"] in ("extra_forbidden", "invalid_key"):
        return f"unknown key '{dotted}'. The nearest valid key is '{_nearest_key(dotted, model)}'."
    key = max(
        (k for k in dotted_keys(model) if f"{dotted}.".startswith(f"{k}.")), key=len, default="top"
    )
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
