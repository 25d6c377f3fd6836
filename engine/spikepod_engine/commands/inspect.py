"""`spikepod data inspect`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spikepod.cli.options import AsJson
from spikepod.errors import InputError

if TYPE_CHECKING:
    from spikepod.spec.data import Data
    from spikepod_engine.data.inspect.report import Inspection

MAX_CLASSES_SHOWN = 40
MAX_NAMES_SHOWN = 12


def inspect(
    path: Annotated[
        str, typer.Argument(help="A file, folder, archive, manifest or built-in name.")
    ],
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Read it as with data.time_unit=ms."),
    ] = None,
    raster: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw a sample of each class.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Describe a recording or a set, and suggest steps and dt."""
    from spikepod.display import ProgressDisplay
    from spikepod_engine.data.cache.recordings import open_recordings
    from spikepod_engine.data.inspect.rasters import draw
    from spikepod_engine.data.inspect.report import inspect_recordings
    from spikepod_engine.data.sets.defaults import reading_of
    from spikepod_engine.system.files import cannot_write

    if path.startswith(("dataset:", "sha256:")):
        raise InputError(f"{path} lives in the service; `spikepod data list` describes it")
    if path.lower().endswith((".yaml", ".yml", ".json")):
        raise InputError(f"{path} is a spec; inspect the data that its data.source names")
    if raster and raster.suffix.lower() != ".png":
        raise InputError(f"--raster {raster}: the picture is a PNG, so end its name in .png")
    data = _data(path, overrides or [])
    with ProgressDisplay() as display:
        recordings = open_recordings(path, reading_of(data), display.advance, targets=data.targets)
    found = inspect_recordings(recordings)
    if raster:
        try:
            draw(recordings, raster)
        except OSError as error:
            raise cannot_write(raster, error) from error
    if as_json:
        print(found.model_dump_json(exclude={"rasters"}, ensure_ascii=True))
    else:
        _show(found)


def _data(path: str, overrides: list[str]) -> "Data":
    from spikepod.spec.loading import apply_override, parse_spec

    document = {"data": {"source": path}}
    for override in overrides:
        apply_override(document, override)
    return parse_spec(document).data


def _show(found: "Inspection") -> None:
    from rich.table import Table
    from rich.text import Text

    from spikepod.display import console
    from spikepod_engine.data.names import some

    def counted(counts: dict[str, int]) -> str:
        shown = [f"{name} ({n:,})" for name, n in list(counts.items())[:MAX_CLASSES_SHOWN]]
        return ", ".join(shown) + (", …" if len(counts) > len(shown) else "")

    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    table.add_row("holds", found.description)
    splits = f": {counted(found.splits)}" if found.splits.keys() != {"train"} else ""
    table.add_row("samples", f"{found.samples:,}{splits}")
    classes = f"{len(found.classes):,}: {counted(found.class_counts)}" if found.classes else "none"
    unlabelled = (
        f"; {found.unlabelled:,} with no label" if found.classes and found.unlabelled else ""
    )
    if found.classes or not found.targets:
        table.add_row("classes", classes + unlabelled)
    if targets := found.targets:
        table.add_row("targets", Text(targets.description))
    if found.groups:
        table.add_row("groups", counted(found.groups))
    named = f": {some(found.channel_names, 8)}" if found.channel_names else ""
    table.add_row("channels", Text(f"{found.channels:,}{named}"))
    if found.sample_rate:
        table.add_row("sample rate", f"{found.sample_rate:g} Hz")
    noun = "nonzero values" if found.kind in ("frames", "images", "features") else "events"
    each = f" ({found.events / found.samples:,.0f} a sample)" if found.samples > 1 else ""
    table.add_row(noun, f"{found.events:,}{each}")
    if found.duration is not None:
        median = f" at most, {found.median_duration:g} s median" if found.samples > 1 else ""
        table.add_row("duration", f"{found.duration:g} s{median}")
    if found.suggested:
        dt = f", dt: {found.suggested.dt:g}" if found.suggested.dt else ""
        task = ", task: regression" if targets and targets.regression else ""
        reduce = ", reduce: none" if targets and targets.each_step else ""
        table.add_row(
            "suggested", f"steps: {found.suggested.steps}{dt}{task}{reduce}", style="bold"
        )
    if found.density is not None:
        table.add_row("density", f"{found.density:.2g} events for each channel and step")
    for number, use in enumerate(found.account):
        table.add_row(
            "" if number else "read as", Text(f"{use.role}: {use.listed(MAX_NAMES_SHOWN)}")
        )
    for warning in found.warnings:
        table.add_row("warning", Text(warning), style="yellow")
    console().print(table)
