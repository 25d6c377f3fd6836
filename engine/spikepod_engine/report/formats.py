"""A table as LaTeX, Markdown and CSV. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Iterable
from typing import NamedTuple

from spikepod.sweeps.table import safe_cell

_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # After a row's end, these would be read as its options.
    | {sign: f"{{{sign}}}" for sign in "[*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "²": "$^2$",
    }
)
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$]")


class Table(NamedTuple):
    """Rounded text for people, and the same figures in full as `csv`."""

    caption: str
    headings: list[str]
    rows: list[list[str]]
    numbers: range  # the columns that are aligned right
    csv: str


def latex(table: Table) -> str:
    """A `tabular` for the booktabs package, to put in a float of one's own."""

    def row(cells: list[str]) -> str:
        return " & ".join(_line(cell).translate(_LATEX) for cell in cells) + r" \\"

    columns = "".join("r" if at in table.numbers else "l" for at in range(len(table.headings)))
    lines = [
        f"% {_line(table.caption)}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        row(table.headings),
        r"\midrule",
        *map(row, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def markdown(table: Table) -> str:
    """As GitHub and Pandoc read it, with the caption below."""

    def escaped(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", _line(text))

    rule = ["--:" if at in table.numbers else "---" for at in range(len(table.headings))]
    rows = (map(escaped, cells) for cells in table.rows)
    lines = (f"| {' | '.join(cells)} |\n" for cells in (map(escaped, table.headings), rule, *rows))
    return f"{''.join(lines)}\n{escaped(table.caption)}\n"


def to_csv(rows: Iterable[Iterable[object]]) -> str:
    """A missing figure is empty."""
    cells = (["" if value is None else safe_cell(value) for value in row] for row in rows)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(cells)
    return text.getvalue()


def _line(text: str) -> str:
    return "".join(sign if sign.isprintable() else " " for sign in text)
