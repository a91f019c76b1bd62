"""What each of our processes does first."""

import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from railfast.errors import RailfastError

OBJECTS_BETWEEN_COLLECTIONS = 100_000


def collect_garbage_seldom() -> None:
    """Or it would search the large libraries' objects again and again while they are imported."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)


def compact_heap_in_new_processes() -> bool:
    """Whether this changed anything. glibc reads its settings only when a process starts.

    It caches the slivers left over from aligning tensors, which keeps freed ones from merging.
    """
    if "GLIBC_TUNABLES" in os.environ or platform.libc_ver()[0] != "glibc":
        return False
    os.environ["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"
    return True


@contextmanager
def entry_point() -> Iterator[None]:
    """Ends a user's mistake with one message and no traceback."""
    collect_garbage_seldom()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        yield
    except (RailfastError, OSError) as error:
        sys.exit(f"Error: {error}")
