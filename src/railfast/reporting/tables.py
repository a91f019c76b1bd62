"""A table, and its forms: fractions in CSV; per cent in text, Markdown, HTML and LaTeX."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from railfast.data.tables import write_table
from railfast.storage import write_text

Row = Mapping[str, Any]
TICK = "✓"

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # these would extend a preceding \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    TICK: r"$\surd$",
}
_PDFLATEX_LACKS = re.compile(r"[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿČčĚěŁłŇňŘřŠšŽž]")


def latex_text(text: str) -> str:
    """A letter that pdflatex cannot set becomes its code point, so that the table compiles."""
    return "".join(
        _LATEX.get(char) or _PDFLATEX_LACKS.sub(f"(U+{ord(char):04X})", char) for char in text
    )


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~@])", r"\\\1", " ".join(text.split()))


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    rows: Sequence[Row]
    columns: Sequence[tuple[str, Callable[[Row], str]]]
    note: str = ""

    @property
    def lines(self) -> list[list[str]]:
        """The headings, then each row's cells."""
        cells = [[show(row) for _, show in self.columns] for row in self.rows]
        return [[heading for heading, _ in self.columns], *cells]

    def as_text(self) -> str:
        first, *others = (max(map(len, column)) for column in zip(*self.lines, strict=True))
        return "\n".join(
            "  ".join(
                [line[0].ljust(first), *map(str.rjust, line[1:], others, strict=True)]
            ).rstrip()
            for line in self.lines
        )

    def as_markdown(self) -> str:
        headings, *rows = (f"| {' | '.join(map(markdown_text, line))} |" for line in self.lines)
        rule = "|---|" + "--:|" * (len(self.columns) - 1)
        title, note = markdown_text(self.title), markdown_text(self.note)
        return "\n".join([f"**{title}**", "", headings, rule, *rows, "", note, ""])

    def as_latex(self) -> str:
        headings, *rows = (" & ".join(map(latex_text, line)) + r" \\" for line in self.lines)
        caption = latex_text(f"{self.title}. {self.note}".strip())
        parts = [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table}[htbp]\centering",
            rf"\caption{{{caption}}}\label{{tab:{self.name}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(self.columns) - 1)}}}",
            *(r"\toprule", headings, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(parts) + "\n"

    def write(self, folder: Path) -> None:
        write_rows(folder / f"{self.name}.csv", self.rows)
        write_text(folder / f"{self.name}.md", self.as_markdown())
        write_text(folder / f"{self.name}.tex", self.as_latex())


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    """As CSV: every value that is a number or text."""
    keys = {key: None for row in rows for key in row if not isinstance(row[key], dict | list)}
    cells = ([row.get(key) for key in keys] for row in rows)
    rounded = ([round(x, 6) if isinstance(x, float) else x for x in line] for line in cells)
    write_table(path, list(keys), rounded)


def per_cent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}"


def signed(fraction: float) -> str:
    return f"{100 * fraction:+z.1f}".replace("-", "−")
