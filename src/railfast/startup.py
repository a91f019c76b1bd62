"""What each of our processes does first."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from railfast.errors import RailfastError

OBJECTS_BETWEEN_COLLECTIONS = 100_000


def collect_garbage_seldom() -> None:
    """The large libraries make millions of lasting objects, which the collector searches in vain.

    It does so again and again while they are imported, and once more at exit.
    """
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


@contextmanager
def entry_point() -> Iterator[None]:
    """Ends a user's mistake with one message and no traceback."""
    collect_garbage_seldom()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        yield
    except (RailfastError, OSError) as error:
        sys.exit(f"Error: {error}")
