"""What each of our processes does first."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from railfast.errors import RailfastError

OBJECTS_BETWEEN_COLLECTIONS = 100_000


def collect_garbage_seldom() -> None:
    """Or it would search the large libraries' objects again and again while they are imported."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)


@contextmanager
def entry_point() -> Iterator[None]:
    """Ends a user's mistake with one message and no traceback."""
    collect_garbage_seldom()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        yield
    except (RailfastError, OSError) as error:
        sys.exit(f"Error: {error}")
