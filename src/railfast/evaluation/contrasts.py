"""Which differences a study is about. They follow from its list of models, never from results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from math import prod
from typing import NamedTuple

from railfast.models.catalogue import Variant


class Contrast(NamedTuple):
    name: str
    against: str  # empty for a module's effect or an interaction
    weights: dict[str, float]  # by model
    family: tuple[str, ...] = ()  # models with one base, whose seeds vary alike


def families(variants: Sequence[Variant]) -> list[list[Variant]]:
    """Each begins with its base: the member that has the fewest modules."""
    members = defaultdict(list)
    for variant in variants:
        members[variant.base].append(variant)
    return [sorted(family, key=lambda v: len(v.modules)) for family in members.values()]


def comparisons(variants: Sequence[Variant]) -> Iterator[Contrast]:
    """Each variant against its base, and each other base against the study's first."""
    first = families(variants)[0][0].name
    for family in families(variants):
        base, *others = names = tuple(variant.name for variant in family)
        if base != first:
            yield Contrast(base, first, {base: 1, first: -1})
        for name in others:
            yield Contrast(name, base, {name: 1, base: -1}, names)


def main_effects(family: Sequence[Variant]) -> Iterator[Contrast]:
    """Each module's mean effect over the pairs of models that differ in it alone."""
    names = {frozenset(variant.modules): variant.name for variant in family}
    for label in {label: None for variant in family for label in variant.modules}:
        pairs = {
            name: without
            for held, name in names.items()
            if label in held and (without := names.get(held - {label}))
        }
        if set(pairs.values()) - {family[0].name}:  # or it would repeat a comparison with the base
            share = 1 / len(pairs)
            weights = dict.fromkeys(pairs, share) | dict.fromkeys(pairs.values(), -share)
            yield Contrast(label, "", weights, tuple(names.values()))


def interactions(family: Sequence[Variant]) -> Iterator[Contrast]:
    """Only where every combination of the modules is there."""
    factors = [label for label in family[-1].modules if label not in family[0].modules]
    present = {frozenset(variant.modules) for variant in family}
    complete = all(set(family[0].modules) <= held <= set(family[-1].modules) for held in present)
    if len(factors) < 2 or not complete or not len(family) == len(present) == 2 ** len(factors):
        return
    for count in range(2, len(factors) + 1):
        for chosen in combinations(factors, count):
            weights = {
                v.name: 2 / len(family) * prod(1 if f in v.modules else -1 for f in chosen)
                for v in family
            }
            yield Contrast(" × ".join(chosen), "", weights, tuple(weights))
