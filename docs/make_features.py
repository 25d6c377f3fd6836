"""Writes the table of features in `docs/backends.md` from what each back end declares.

python -m docs.make_features
"""

import re
from pathlib import Path

from spikepod_engine import backends
from spikepod_engine.model import features
from spikepod_engine.nir import graph as nir_graph

PAGE = Path(__file__).with_name("backends.md")
_TABLE = re.compile(r"(?<=<!-- table: features -->\n)(\|.*\n)*")
_TRAINING_ONLY = ("loss: ", "optimizer: ", "variable_length", "streams", "freeze", "replicas")


def table() -> str:
    """A row for each setting, or for each run of its values that the same back ends support."""
    columns = {f"`{name}`": backends.backend_class(name).supports for name in backends.NAMES}
    rows: dict[tuple[bool, str, tuple[str, ...]], list[str]] = {}
    for feature in sorted(frozenset().union(*columns.values())):
        cells = ["yes" if feature in supports else "**no**" for supports in columns.values()]
        exported = "yes" if feature in nir_graph.SUPPORTS else "**no**"
        exported = "on request" if feature in nir_graph.ON_REQUEST else exported
        cells.append("" if feature.startswith(_TRAINING_ONLY) else exported)
        setting, _, value = feature.partition(": ")
        key = (feature not in features.DENSE_CLASSIFIERS, setting, tuple(cells))
        rows.setdefault(key, []).append(value)
    lines = [["feature", *columns, "NIR export"], ["---"] * (len(columns) + 2)]
    for (_, setting, marks), values in sorted(rows.items(), key=lambda row: row[0][:2]):
        named = ", ".join(f"`{value}`" for value in values if value)
        lines.append([f"`{setting}`" + (f": {named}" if named else ""), *marks])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def page() -> str:
    """The page as it should be."""
    return _TABLE.sub(lambda _: table(), PAGE.read_text(encoding="utf-8"), count=1)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
