"""`spikepod export`."""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer

import spikepod_engine
from spikepod.display import metric_name, percent, printable, score_text
from spikepod.errors import InputError
from spikepod_engine.commands.trained import ModelName, reporting


def export(
    model: ModelName,
    target: Annotated[
        Literal["nir", "xylo"], typer.Option(help="A NIR graph, or a Xylo chip's integers.")
    ] = "nir",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The file to write.")] = None,
    nir: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Short for --target nir --out FILE.")
    ] = None,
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
    """Write a model as a NIR graph for other simulators, or as integers for a chip."""
    for_nir = {"--nir": bool(nir), "--dt": dt is not None, "--allow-subtract": allow_subtract}
    if target != "nir" and (option := next(filter(for_nir.get, for_nir), None)):
        raise InputError(f"{option} is for NIR, not for --target {target}")
    if not (file := out or nir) or (out and nir):
        raise InputError("name one file to write, with --out FILE or --nir FILE")
    if target == "xylo":
        _to_xylo(model, file, check)
    else:
        _to_nir(model, file, check, dt, allow_subtract)


def _to_nir(
    model: str, file: Path, check: str | None, dt: float | None, allow_subtract: bool
) -> None:
    with reporting() as progress:
        found = spikepod_engine.export_nir(
            model, file, dt=dt, check=check, allow_subtract=allow_subtract, progress=progress
        )
    print(printable(f"wrote {file}"))
    if found:
        share = math.floor(10_000 * found.same_spikes / found.spikes) / 10_000
        print(f"same hidden spikes  {share:.2%} ({found.same_spikes:,} of {found.spikes:,})")
        if found.same_class is not None:
            print(f"same class          {found.same_class:,} of {found.samples:,} samples")
        what = "outputs differ by" if found.same_class is None else "logits differ by"
        print(f"{what:20}{found.logit_difference:.2g} at most")


def _to_xylo(model: str, file: Path, check: str | None) -> None:
    with reporting() as progress:
        result = spikepod_engine.export_xylo(model, file, check=check, progress=progress)
    print(printable(f"wrote {file}, which fits {', '.join(result.fits)}"))
    if not (found := result.check):
        return
    metric, samples = found.metric, f"{found.samples:,} sample{'s' * (found.samples != 1)}"
    if found.chip_score is not None:
        chip, own = score_text(found.chip_score, metric), score_text(found.model_score, metric)
        print(f"{metric_name(metric):15}{chip} in integers, and {own} as trained")
    if metric == "r2":
        print(f"same outputs   with an R² of {score_text(found.agreement, metric)}, on {samples}")
    else:
        print(f"same class     {percent(found.agreement)}, on {samples}")
    print(
        f"hidden spikes  {found.chip_spikes:,} in integers, and {found.model_spikes:,} as trained"
    )
