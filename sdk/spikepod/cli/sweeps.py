"""`spikepod sweep …`."""

import sys
from typing import Annotated

import typer
from rich.table import Table

from spikepod.cli.options import AsJson, Overrides, SpecFile
from spikepod.cli.output import cell, coloured, print_json, print_table, print_wide
from spikepod.client import Client, Sweep
from spikepod.display import ago, printable
from spikepod.errors import InputError, SpikepodError
from spikepod.records import State
from spikepod.spec import load_spec
from spikepod.sweeps import table
from spikepod.sweeps.records import SweepRecord, SweepReport
from spikepod.sweeps.search import parse_axes

_MOST_FOLDS = 16
SweepId = Annotated[str, typer.Argument(metavar="ID", help="A sweep's id.")]
Wait = Annotated[bool, typer.Option("--wait", help="Follow it to its end; exit 1 if a run fails.")]


def run(
    spec_file: SpecFile,
    grid: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B", help="Try each value; * in a key means every layer."),
    ] = None,
    random: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=LOW..HIGH", help="Draw it; also KEY=log:LOW..HIGH or KEY=A,B."),
    ] = None,
    samples: Annotated[
        int | None, typer.Option(metavar="N", help="Random draws to make; 10 unless given.")
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Runs of each setting.")] = 1,
    folds: Annotated[
        str | None,
        typer.Option(metavar="GROUP|N", help="Test on each value of a group, or on N parts."),
    ] = None,
    halving: Annotated[
        int | None,
        typer.Option(metavar="EPOCH", help="Stop the worse half here, at twice this, and so on."),
    ] = None,
    overrides: Overrides = None,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Queue a job for each setting, fold and seed, and print the sweep's id."""
    sweep = Client().submit_sweep(
        load_spec(spec_file, overrides or []),
        grid=parse_axes(grid or [], "grid"),
        random=parse_axes(random or [], "random"),
        samples=samples,
        seeds=seeds,
        folds=folds,
        halving=halving,
    )
    if not as_json:
        print(sweep.id, flush=True)
    if wait or as_json:
        _report(sweep, wait=wait, as_json=as_json)
    elif sweep.record.waiting:
        print(printable(f"waiting: {sweep.record.waiting}"), file=sys.stderr)


def show(
    sweep_id: SweepId,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Print the mean ± standard deviation, and the number of runs, of each setting."""
    if as_csv and as_json:
        raise InputError("choose one of --csv and --json")
    _report(Client().sweep(sweep_id), wait=wait, as_json=as_json, as_csv=as_csv)


def _report(sweep: Sweep, *, wait: bool, as_json: bool, as_csv: bool = False) -> None:
    try:
        record = sweep.wait(progress=True).record if wait else sweep.record
    except KeyboardInterrupt:
        advice = f"`spikepod sweep cancel {sweep.id}` would stop it"
        print(f"sweep {sweep.id} goes on; {advice}", file=sys.stderr)
        raise
    if as_json:
        print_json(record)
    elif as_csv:
        sys.stdout.write(table.to_csv(record))
    else:
        _print(record)
    if wait and record.state == "cancelled":
        raise SpikepodError(f"sweep {sweep.id} was cancelled")
    if wait and (failed := record.runs[State.FAILED]):
        raise SpikepodError(f"{failed} of {sum(record.runs.values())} runs failed")


def _print(sweep: SweepReport) -> None:
    (*keys, validation, test, n, note), rows = table.text_rows(sweep)
    print_table(",".join([*keys, f">{validation}", f">{test}", f">{n}", note]), rows, empty="")
    over = "n seeds"
    if sweep.folds:
        over = f"n runs: {table.runs_of_a_setting(sweep)}"
        _print_folds(sweep)
    print(
        printable(
            f"\nsweep {sweep.id} on {sweep.backend}: {_counts(sweep)}. Mean ± sd over {over}."
        )
    )
    for cause, jobs in table.failures(sweep).items():
        print(printable(f"job{'s' * (len(jobs) > 1)} {', '.join(map(str, jobs))} failed: {cause}"))
    if sweep.waiting:
        print(printable(f"waiting: {sweep.waiting}"))


def _print_folds(sweep: SweepReport) -> None:
    headings, rows = table.fold_rows(sweep)
    if len(headings) - len(sweep.keys) > _MOST_FOLDS:
        return print("\n--csv has the test score on each fold")
    print(f"\ntest {table.unit(sweep.ranked_by)} on each fold")
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for at, heading in enumerate(headings):
        grid.add_column(cell(heading), justify="left" if at < len(sweep.keys) else "right")
    for row in rows:
        grid.add_row(*map(cell, row))
    return print_wide(grid)


def _counts(sweep: SweepRecord) -> str:
    return ", ".join(f"{n} {state}" for state, n in sweep.runs.items() if n) or "no runs"


def list_sweeps(as_json: AsJson = False) -> None:
    """List sweeps, newest first."""
    sweeps = Client().sweeps()
    if as_json:
        return print_json(sweeps)
    rows = [
        (s.id, s.name, s.owner, coloured(s.state), " ".join(s.keys), _counts(s), ago(s.created_at))
        for s in sweeps
    ]
    empty = "no sweeps yet: `spikepod sweep run SPEC --seeds 5` starts one"
    return print_table(">id,name,owner,state,varies,runs,started", rows, empty=empty)


def cancel(sweep_id: SweepId) -> None:
    """Cancel every run that has not ended."""
    print(f"sweep {Client().sweep(sweep_id).cancel().id} cancelled")


def rm(sweep_id: SweepId) -> None:
    """Delete a sweep with all its jobs."""
    sweep = Client().sweep(sweep_id)
    sweep.remove()
    print(f"sweep {sweep.id} removed")
