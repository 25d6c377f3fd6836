"""The commands that act on jobs."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from spikepod.cli.options import AsJson, Overrides, SpecFile
from spikepod.cli.output import cell, coloured, print_json, print_table, print_wide
from spikepod.client import Client, Job
from spikepod.display import (
    ago,
    listed_score,
    metric_name,
    printable,
    score_text,
    size_text,
    summary_table,
)
from spikepod.errors import InputError, JobFailed
from spikepod.records import JobRecord, LogLine, State
from spikepod.spec import load_spec

JobId = Annotated[str, typer.Argument(metavar="ID", help="A job's id.")]
JobIds = Annotated[list[str], typer.Argument(metavar="ID...", help="One or more jobs' ids.")]
_STOPPING = {"pause": "pausing", "cancel": "cancelling", "preempt": "giving way to an urgent job"}


def submit(
    spec_file: SpecFile,
    overrides: Overrides = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Follow it; exit 0 only on success.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check and plan.")] = False,
    as_json: AsJson = False,
) -> None:
    """Send a job to the service, with its local files, and print its id."""
    spec, client = load_spec(spec_file, overrides or []), Client()
    if dry_run:
        answer = client.check(spec)
        if as_json:
            return print_json(answer)
        start = f"would wait: {answer.waiting}" if answer.waiting else "would start at once"
        memory = size_text(answer.plan["memory_bytes"])
        return print(printable(f"the job is valid, needs {memory} of memory or more, and {start}"))
    job = client.submit(spec)
    if not as_json:
        print(job.id, flush=True)
    if wait:
        return follow(job, as_json=as_json, stderr=True)
    if job.record.waiting:
        print(printable(f"waiting: {job.record.waiting}"), file=sys.stderr)
    return print_json(job.record) if as_json else None


def watch(job_id: JobId, as_json: AsJson = False) -> None:
    """Follow a job to its end. Exits 0 only if it succeeds; Ctrl-C leaves it running."""
    follow(Client().job(job_id), as_json=as_json)


def follow(job: Job, *, as_json: bool = False, stderr: bool = False, owned: bool = False) -> None:
    """Show a job's progress, and then its results. Ctrl-C cancels it only if it is `owned`."""
    try:
        job.wait(progress=True)
    except KeyboardInterrupt:
        if owned:
            job.cancel()
        else:
            print(f"job {job.id} goes on; `spikepod cancel {job.id}` stops it", file=sys.stderr)
        raise
    except JobFailed:
        if as_json:
            print_json(job.record)
        raise
    if as_json:
        print_json(job.record)
    else:
        table = summary_table(job.summary)
        table.add_row("model", f"spikepod download {job.id} --out DIR")
        print_wide(table, stderr=stderr)


def jobs(
    state: Annotated[State | None, typer.Option(help="Only jobs in this state.")] = None,
    owner: Annotated[str | None, typer.Option(metavar="USER", help="Only this user's.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=0, help="0 lists all.")] = 100,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""
    records = [job.record for job in Client().jobs(state=state, owner=owner, limit=limit or None)]
    if as_json:
        return print_json(records)
    rows = [
        (
            *(job.id, job.name, job.owner, coloured(job.state), f"{job.epoch}/{job.epochs}"),
            *(listed_score(score, job.metric) for score in (job.val_score, job.test_score)),
            ago(job.created_at),
        )
        for job in records
    ]
    empty = "no such jobs" if state or owner else "no jobs yet: `spikepod submit SPEC` adds one"
    print_table(">id,name,owner,state,>epoch,>val,>test,submitted", rows, empty=empty)
    return _print_notes(records)


def _print_notes(records: list[JobRecord]) -> None:
    """Why jobs wait or failed. Many share a reason, so each is given once, below the table."""
    ids: dict[str, list[str]] = {}
    for job in records:
        if note := _note(job):
            ids.setdefault(note, []).append(str(job.id))
    if ids:
        print()
    for note, numbers in ids.items():
        more = f" and {len(numbers) - 5} more" if len(numbers) > 5 else ""
        print(f"{', '.join(numbers[:5])}{more}: {_shortened(cell(note).plain)}")


def _note(job: JobRecord) -> str:
    return job.error or job.waiting or _STOPPING.get(job.stop_request or "", "")


def _shortened(text: str) -> str:
    return text if len(text) <= 150 else f"{text[:149]}…"


def show(job_id: JobId, as_json: AsJson = False) -> None:
    """Show a job: its state, why it waits or failed, and its results."""
    job = Client().job(job_id).record
    if as_json:
        return print_json(job)
    running = job.state is State.RUNNING
    facts = {
        "job": f"{job.id}  {job.name or ''}",
        "state": coloured(job.state),
        "error" if job.error else "waiting" if job.waiting else "note": _note(job),
        "doing": f"{job.activity}, {job.progress:.0%}" if running else "",
        "epoch": f"{job.epoch} of {job.epochs}",
        "owner": job.owner,
        "tags": ", ".join(job.spec.get("tags", ())),
        "worker": f"{job.worker}, attempt {job.attempt}" if job.worker else "",
        "replicas": ", ".join(job.replicas),
        "submitted": f"{job.created_at.astimezone():%F %T} ({ago(job.created_at)})",
    }
    validation = f"validation {metric_name(job.metric)}"
    if job.latest and not job.summary:
        facts["training loss"] = f"{job.latest.train_loss:.4f}"
        facts[validation] = score_text(job.val_score, job.metric)
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True, min_width=len(validation))
    table.add_column(overflow="fold")
    for name, value in facts.items():
        if value:
            table.add_row(name, cell(value))
    print_wide(table)
    return print_wide(summary_table(job.summary)) if job.summary else None


def logs(
    job_id: JobId,
    keep_up: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a job's log."""
    job = Client().job(job_id)
    if as_json and not keep_up:
        return print_json(job.logs())
    for line in job.events() if keep_up else job.logs():
        if isinstance(line, LogLine):
            text = f"{line.time.astimezone():%F %T}  {printable(line.text)}"
            print(line.model_dump_json() if as_json else text, flush=keep_up)
    return None


def download(
    job_id: JobId,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace other files.")] = False,
    data: Annotated[
        bool, typer.Option("--data", help="Also its data, and a spec that repeats it from that.")
    ] = False,
) -> None:
    """Fetch a job's model, metrics, spec and checkpoint."""
    job = Client().job(job_id)
    if data:
        print(spec := printable(str(job.download_data(out, overwrite=overwrite))))
        print(f"to repeat the job: spikepod train {shlex.quote(spec)} --out DIR", file=sys.stderr)
        if not job.artifacts():
            return
    job.download(out, overwrite=overwrite)
    for file in job.artifacts():
        print(printable(str(out / file.name)))
    if job.state is not State.SUCCEEDED:
        print(f"job {job.id} has no model yet: this is its last checkpoint", file=sys.stderr)


def cancel(job_ids: JobIds) -> None:
    """End jobs for good."""
    _for_each(job_ids, lambda job: _status(job.cancel()))


def pause(job_ids: JobIds) -> None:
    """Hold jobs. A running one saves a checkpoint and gives up its worker."""
    _for_each(job_ids, lambda job: _status(job.pause()))


def resume(job_ids: JobIds) -> None:
    """Queue paused or failed jobs again, to go on from their last checkpoint."""
    _for_each(job_ids, lambda job: _status(job.resume()))


def rm(job_ids: JobIds) -> None:
    """Delete jobs with their models, and free their storage."""

    def remove(job: Job) -> str:
        job.remove()
        return "removed"

    _for_each(job_ids, remove)


def _status(job: Job) -> str:
    return _STOPPING.get(job.record.stop_request or "", job.state)


def _for_each(job_ids: list[str], act: Callable[[Job], str]) -> None:
    """One job that refuses does not hold up the others."""
    client, refusals = Client(), []
    for job_id in job_ids:
        try:
            job = client.job(job_id)
            print(f"job {job.id} {act(job)}")
        except InputError as error:
            refusals.append(str(error))
    if refusals:
        raise InputError("\n".join(dict.fromkeys(refusals)))
