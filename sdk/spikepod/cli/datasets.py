"""`spikepod data add`, `set`, `list` and `rm`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from spikepod.cli.options import AsJson
from spikepod.cli.output import print_json, print_table
from spikepod.client import Client
from spikepod.display import ago, printable, size_text
from spikepod.records import Dataset
from spikepod.spec.data import Reading
from spikepod.spec.loading import apply_override, parse_spec
from spikepod.sweeps.table import value_text

Name = Annotated[str, typer.Argument(metavar="NAME", help="The dataset's name.")]
_KEYS = list(Reading.model_fields)


def add(
    name: Name,
    path: Annotated[Path, typer.Argument(help="A file, a folder, an archive or a manifest.")],
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="How to read it: data.time_unit=ms."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Upload recordings to the service, for specs to use as dataset:NAME."""
    _show(Client().add_dataset(name, path, **_reading({}, overrides or [])), as_json)


def set_reading(
    name: Name,
    overrides: Annotated[
        list[str],
        typer.Argument(metavar="KEY=VALUE...", help="Such as data.time_unit=ms; null clears one."),
    ],
    as_json: AsJson = False,
) -> None:
    """Change how a dataset is read, for the jobs that are submitted from now on."""
    client = Client()
    reading = _reading(client.dataset(name).reading, overrides)
    _show(client.set_dataset_reading(name, **reading), as_json)


def _reading(before: dict[str, Any], overrides: list[str]) -> dict[str, Any]:
    document = {"data": {"source": "upload", **before}}
    for override in overrides:
        apply_override(document, override)
    spec = parse_spec(_without_nulls(document))
    others = [f"data.{key}" for key in spec.data.model_fields_set - {"source", *_KEYS}]
    if others := sorted([*others, *spec.model_fields_set - {"data"}]):
        kept = ", ".join(_KEYS)
        print(
            f"warning: set {', '.join(others)} in a spec; a dataset keeps {kept}", file=sys.stderr
        )
    return spec.data.model_dump(mode="json", include=set(_KEYS), exclude_unset=True)


def _without_nulls(node: object) -> object:
    if isinstance(node, dict):
        return {key: _without_nulls(value) for key, value in node.items() if value is not None}
    return node


def _show(dataset: Dataset, as_json: bool) -> None:
    if as_json:
        return print_json(dataset)
    _print([dataset])
    for warning in dataset.report.get("warnings", ()):
        print(printable(f"warning: {warning}"), file=sys.stderr)
    return print(f"use it in a spec as  source: dataset:{dataset.name}", file=sys.stderr)


def list_datasets(as_json: AsJson = False) -> None:
    """List the service's datasets."""
    datasets = Client().datasets()
    return print_json(datasets) if as_json else _print(datasets)


def _print(datasets: list[Dataset]) -> None:
    rows = [
        (
            *(d.name, d.owner, f"{d.report['samples']:,}", len(d.report["classes"])),
            *(d.report["channels"], size_text(d.size), ago(d.created_at)),
            " ".join(f"{key}={value_text(value)}" for key, value in d.reading.items()),
        )
        for d in datasets
    ]
    empty = "no datasets yet: `spikepod data add NAME PATH` uploads one"
    print_table("name,owner,>samples,>classes,>channels,>size,added,read with", rows, empty=empty)


def rm(name: Name) -> None:
    """Remove a dataset. Jobs that were submitted with it keep their data."""
    Client().remove_dataset(name)
    print(f"dataset {name} removed")
