"""Puts a benchmark's tables and plots into the manual."""

import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parents[1] / "docs"
FIGURES = DOCS / "figures"
COLOURS = ("#4f46e5", "#0d9488", "#d97706", "#64748b")


def spread(values: Sequence[float], form: str) -> str:
    """The median, and the range if there are several."""
    if len(values) == 1:
        return f"{values[0]:{form}}"
    return f"{statistics.median(values):{form}} ({min(values):{form}}–{max(values):{form}})"


def put_table(page: str, name: str, rows: Iterable[Sequence[str]]) -> None:
    """Replace the table after the page's `<!-- table: name -->`. The first row is the heading."""
    heading, *body = rows
    rule = ["---", *["---:"] * (len(heading) - 1)]
    table = "".join(f"| {' | '.join(row)} |\n" for row in (heading, rule, *body))
    pattern, file = rf"(<!-- table: {name} -->\n)(\|.*\n)*", DOCS / page
    text, found = re.subn(pattern, lambda match: match[1] + table, file.read_text())
    if not found:
        raise SystemExit(f"{file} has no place for the table {name}")
    file.write_text(text)


def save_plot(figure: Figure, name: str) -> None:
    """In the manual's style."""
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e5e7eb", linewidth=0.8)
        axes.set_axisbelow(True)
        axes.minorticks_off()
    figure.savefig(FIGURES / f"{name}.png", dpi=130)
