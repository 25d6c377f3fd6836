"""`spikepod predict`."""

import json
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import spikepod_engine
from spikepod.cli.options import AsJson
from spikepod.cli.output import cell
from spikepod.errors import InputError
from spikepod_engine.commands.trained import ModelName, ReadingOverrides, reading_of, reporting

if TYPE_CHECKING:
    from spikepod_engine.trained.prediction import Prediction

_MOST_SHOWN = 8


def predict(
    model: ModelName,
    path: Annotated[str, typer.Argument(help="A recording, or a set of them.")],
    overrides: ReadingOverrides = None,
    stream: Annotated[
        bool,
        typer.Option(
            "--stream",
            help="Run one recording of any length, and write each step's time and outputs as "
            "CSV, or with --json as JSON lines.",
        ),
    ] = False,
    as_json: AsJson = False,
    record: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.npz",
            help="Also save the outputs, and every layer's spikes and membranes.",
        ),
    ] = None,
) -> None:
    """Give a trained model's class or values for recordings."""
    if stream and record:
        raise InputError("--record keeps every step in memory, so it cannot go with --stream")
    if stream:
        from spikepod_engine.commands.stream_rows import write_stream

        write_stream(model, path, reading_of(overrides), as_json=as_json)
        return
    with reporting() as progress:
        reading = reading_of(overrides)
        results = spikepod_engine.predict(model, path, record=record, progress=progress, **reading)
    if as_json:
        print(json.dumps([result.row() for result in results]))
        return
    # Rich would take seconds to lay out a large set.
    cells = [(cell("sample"), cell("class" if results[0].values is None else "values"))]
    cells += [(cell(result.sample), cell(_text(result))) for result in results]
    width = max(sample.cell_len for sample, _ in cells)
    for sample, label in cells:
        print(sample.plain + " " * (width - sample.cell_len), label.plain, sep="  ")


def _text(result: "Prediction") -> str:
    """Of answers at every step, only the runs of a class or the last values fit on a line."""
    if isinstance(result.label, str):
        return result.label
    if result.label:
        runs = [f"{label} ×{len(list(steps)):,}" for label, steps in groupby(result.label)]
        more = f", … (--json has all {len(result.label):,} steps)" * (len(runs) > _MOST_SHOWN)
        return ", ".join(runs[:_MOST_SHOWN]) + more
    each_step = isinstance(result.values[0], list)
    text = "  ".join(f"{x:.6g}" for x in (result.values[-1] if each_step else result.values))
    return text + f"  at the last of {len(result.values):,} steps (--json has all)" * each_step
