"""`spikepod report`."""

import io
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

import typer

import spikepod
from spikepod.display import printable
from spikepod.errors import InputError
from spikepod_engine.commands.trained import reporting


def report(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN...",
            help="A run's folder or job:<id>, several of those to average, or sweep:<id>.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the files.")],
    kind: Annotated[
        Literal["pdf", "svg", "png"], typer.Option("--format", help="Of the figures.")
    ] = "pdf",
) -> None:
    """Write figures, and tables as LaTeX, Markdown and CSV, for a paper."""
    from matplotlib import rc_context

    from spikepod_engine.report import formats, subject
    from spikepod_engine.report.figures import figures_of
    from spikepod_engine.report.tables import tables_of
    from spikepod_engine.system.files import write_atomically

    files: dict[str, bytes | str] = {}
    is_served = any(name.startswith(("job:", "sweep:")) for name in runs)
    with spikepod.Client() if is_served else nullcontext() as client, reporting():
        found = subject.find(runs, client)
        for name, figure in figures_of(found):
            with rc_context({"pdf.fonttype": 42}):  # journals refuse the default, Type 3
                figure.savefig(content := io.BytesIO(), format=kind, dpi=300)
            files[f"{name}.{kind}"] = content.getvalue()
        for name, table in tables_of(found):
            files[f"{name}.tex"], files[f"{name}.md"] = (
                formats.latex(table),
                formats.markdown(table),
            )
            files[f"{name}.csv"] = table.csv
        for remark in found.remarks():
            print(printable(f"note: {remark}"), file=sys.stderr)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {out} as a folder: {error.strerror}") from None
    for name, written in files.items():
        write_atomically(out / name, written)
        print(printable(str(out / name)))
