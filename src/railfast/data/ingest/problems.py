"""What is wrong with a dataset, gathered so that all of it can be reported at once."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from railfast.errors import RailfastError


class Problem(NamedTuple):
    file: str  # relative to the dataset's root
    line: int | None
    kind: str
    message: str
    fatal: bool  # going on would mean guessing

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.message}"


class Problems(list[Problem]):
    def error(self, file: str, kind: str, message: str, line: int | None = None) -> None:
        self.append(Problem(file, line, kind, message, fatal=True))

    def warn(self, file: str, kind: str, message: str, line: int | None = None) -> None:
        self.append(Problem(file, line, kind, message, fatal=False))

    def raise_errors(self, source: object) -> None:
        errors = [problem for problem in self if problem.fatal]
        if errors:
            heading = f"{source} cannot be used until these are put right:"
            footer = f"`railfast audit` lists all {len(errors)}." if len(errors) > 20 else ""
            raise RailfastError("\n".join([heading, *digest_of(errors, 20), footer]).rstrip())


def digest_of(problems: Iterable[Problem], per_kind: int) -> list[str]:
    """Lines for people: the first few problems of each kind, and a count of the rest."""
    by_kind = defaultdict(list)
    for problem in problems:
        by_kind[problem.kind].append(problem)
    lines = []
    for kind, found in by_kind.items():
        lines += [f"  {problem}" for problem in found[:per_kind]]
        if len(found) > per_kind:
            lines.append(f"  ... and {len(found) - per_kind} more of kind '{kind}'")
    return lines
