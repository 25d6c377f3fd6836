"""`spikepod predict`."""

import json
from typing import Annotated

import typer

import spikepod_engine
from spikepod.cli.options import AsJson
from spikepod.cli.output import cell
from spikepod_engine.commands.trained import ModelName, ReadingOverrides, reading_of, reporting


def predict(
    model: ModelName,
    path: Annotated[str, typer.Argument(help="A recording, or a set of them.")],
    overrides: ReadingOverrides = None,
    as_json: AsJson = False,
) -> None:
    """Classify recordings with a trained model."""
    with reporting() as progress:
        results = spikepod_engine.predict(model, path, progress=progress, **reading_of(overrides))
    if as_json:
        rows = [{"sample": r.sample, "class": r.label, "logits": r.logits} for r in results]
        print(json.dumps(rows))
        return
    # Rich would take seconds to lay out a large set.
    cells = [(cell("sample"), cell("class")), *((cell(r.sample), cell(r.label)) for r in results)]
    width = max(sample.cell_len for sample, _ in cells)
    for sample, label in cells:
        print(sample.plain + " " * (width - sample.cell_len), label.plain, sep="  ")
