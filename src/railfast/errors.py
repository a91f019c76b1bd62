"""Mistakes that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class RailfastError(Exception):
    """Shown as one message, without a traceback: say what, where and how to mend it."""


def nearest(word: object, choices: Iterable[str]) -> str:
    """The choice spelt most like `word`."""
    return get_close_matches(str(word).lower(), list(choices), n=1, cutoff=0)[0]
