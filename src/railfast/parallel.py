"""Sharing the cores without oversubscribing them."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache


@cache
def core_count() -> int:
    """Physical cores that this process may use, container limits included."""
    from joblib import cpu_count

    return int(cpu_count(only_physical_cores=True))


def leave_threads_to_us() -> None:
    """We share whole photos out among the cores, so OpenCV need not share out each one."""
    import cv2

    cv2.setNumThreads(1)


def map_threads[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], ahead: int = 16
) -> Iterator[Result]:
    """An ordered map on one thread per core, holding `ahead` items for each."""
    leave_threads_to_us()
    with ThreadPoolExecutor(core_count()) as pool:
        yield from pool.map(work, items, buffersize=ahead * core_count())
