"""`spikepod workers` and `spikepod token`."""

import sys
from typing import Annotated

import typer

from spikepod.cli.options import AsJson
from spikepod.cli.output import coloured, print_json, print_table
from spikepod.client import Client
from spikepod.display import ago, size_text
from spikepod.errors import NotFound
from spikepod.records import Worker

WorkerName = Annotated[str, typer.Argument(metavar="NAME", help="The worker's partition.")]


def workers(context: typer.Context, as_json: AsJson = False) -> None:
    """List the workers, or take one out of service and back."""
    if context.invoked_subcommand:
        return None
    found = Client().workers()
    if as_json:
        return print_json(found)
    rows = [
        (
            *(w.name, coloured(w.status), w.backends[0], w.devices, w.cores),
            *(size_text(w.memory_bytes), w.job, w.host),
            _note(w),
        )
        for w in found
    ]
    headings = "name,status,back end,>devices,>cores,>memory,>job,host,note"
    return print_table(headings, rows, empty="no workers: `spikepod worker` starts one")


def _note(worker: Worker) -> str:
    if worker.fault or worker.status == "offline":
        return worker.fault or f"last seen {ago(worker.seen_at)}"
    if worker.waits_for and worker.status == "idle":
        return f"kept for job {worker.waits_for}"
    return "" if worker.replica is None else f"replica {worker.replica}"


def drain(name: WorkerName) -> None:
    """Let a worker finish its job, and give it no more."""
    worker = Client().drain_worker(name)
    print(f"{name} takes no more jobs" + (f", after job {worker.job}" if worker.job else ""))


def enable(name: WorkerName) -> None:
    """Put a drained or faulty worker back in service."""
    print(f"{name} is {Client().enable_worker(name).status}")


def create_token(
    user: Annotated[str, typer.Argument(help="The name that will own the token's jobs.")],
    admin: Annotated[bool, typer.Option("--admin", help="Give it an admin's rights.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a token and print it. It is shown this once."""
    token = Client().create_token(user, admin=admin)
    if as_json:
        return print_json(token)
    print(token.token)
    return print(f"this is token {token.id}, for {user} to set as SPIKEPOD_TOKEN", file=sys.stderr)


def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens, without their secrets."""
    tokens = Client().tokens()
    if as_json:
        return print_json(tokens)
    rows = [
        (
            *(t.id, t.user, "admin" if t.admin else "user", ago(t.created_at)),
            f"revoked {ago(t.revoked_at)}" if t.revoked_at else "",
        )
        for t in tokens
    ]
    empty = "no tokens yet: `spikepod token create USER` makes one"
    return print_table(">id,user,rights,made,note", rows, empty=empty)


def revoke_token(
    which: Annotated[str, typer.Argument(metavar="ID|USER", help="A token, or all of a user's.")],
) -> None:
    """Refuse a token from now on."""
    client = Client()
    tokens = client.tokens()
    chosen = [t for t in tokens if str(t.id) == which] or [t for t in tokens if t.user == which]
    if not chosen:
        raise NotFound("no token has that id or user: `spikepod token list` shows them")
    for token in chosen:
        print(f"token {client.revoke_token(token.id).id}, of {token.user}, revoked")
