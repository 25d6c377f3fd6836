"""`spikepod export`."""

import math
from pathlib import Path
from typing import Annotated

import typer

import spikepod_engine
from spikepod.display import printable
from spikepod_engine.commands.trained import ModelName, reporting


def export(
    model: ModelName,
    nir: Annotated[Path, typer.Option(metavar="FILE", help="The NIR file to write.")],
    check: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Replay the file on these recordings, and compare."),
    ] = None,
    dt: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="Write time constants for an importer that assumes this step."
        ),
    ] = None,
    allow_subtract: Annotated[
        bool,
        typer.Option(
            "--allow-subtract", help="Take resets by subtraction, of which importers must be told."
        ),
    ] = False,
) -> None:
    """Write a model as a NIR graph, for other simulators and neuromorphic chips."""
    with reporting() as progress:
        found = spikepod_engine.export_nir(
            model, nir, dt=dt, check=check, allow_subtract=allow_subtract, progress=progress
        )
    print(printable(f"wrote {nir}"))
    if found:
        share = math.floor(10_000 * found.same_spikes / found.spikes) / 10_000
        print(f"same hidden spikes  {share:.2%} ({found.same_spikes:,} of {found.spikes:,})")
        if found.same_class is not None:
            print(f"same class          {found.same_class:,} of {found.samples:,} samples")
        what = "outputs differ by" if found.same_class is None else "logits differ by"
        print(f"{what:20}{found.logit_difference:.2g} at most")
