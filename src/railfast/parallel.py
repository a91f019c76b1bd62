"""Sharing the cores without oversubscribing them."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def core_count() -> int:
    """Physical cores that this process may use, container limits included."""
    from joblib import cpu_count

    return int(cpu_count(only_physical_cores=True))


def map_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """An ordered map on one thread per core, holding only a few results at a time."""
    remaining = iter(items)
    with ThreadPoolExecutor(core_count()) as pool:
        while chunk := list(islice(remaining, 16 * core_count())):
            yield from pool.map(work, chunk)
