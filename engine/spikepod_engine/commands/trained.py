"""What `predict`, `evaluate` and `export` share."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from spikepod.display import ProgressDisplay
from spikepod.errors import InputError

ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="A weights file, a run's folder or job:<id>.")
]
ReadingOverrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="How to read the files: data.time_unit=ms."),
]


def reading_of(overrides: list[str] | None) -> dict[str, Any]:
    """The keys of `data` that `--set` gives."""
    from spikepod.spec.data import Reading
    from spikepod.spec.loading import apply_override

    document: dict[str, Any] = {"data": {}}
    for override in overrides or []:
        section, key, *_ = f"{apply_override(document, override)}.".split(".")
        if section != "data" or key not in Reading.model_fields:
            raise InputError(
                f"--set {override}: a trained model takes only the keys that say how files are "
                f"read: {', '.join(f'data.{name}' for name in Reading.model_fields)}"
            )
    return dict(document["data"])


@contextmanager
def reporting() -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function that moves a progress bar, and shows warnings as plain lines."""
    with ProgressDisplay() as display, warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: display.say(f"warning: {message}")
        yield display.advance
