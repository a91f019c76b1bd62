"""Mistakes that a user can put right."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class RailfastError(Exception):
    """Shown as one message, without a traceback: say what, where and how to mend it."""


def nearest(word: object, choices: Iterable[str]) -> str:
    """The choice spelt most like `word`."""
    return get_close_matches(str(word).lower(), list(choices), n=1, cutoff=0)[0]


@contextmanager
def exiting_on_mistakes() -> Iterator[None]:
    """Wraps an entry point."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        yield
    except (RailfastError, OSError) as error:
        sys.exit(f"Error: {error}")
