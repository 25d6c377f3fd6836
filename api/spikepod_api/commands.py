"""`spikepod serve` and `spikepod demo`."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from spikepod.errors import InputError
from spikepod.home import DEFAULT_PORT

DEMO_SPEC = Path(__file__).with_name("demo.yaml")


def serve(
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks one.")] = DEFAULT_PORT,
    workers: Annotated[
        str | None,
        typer.Option(metavar="N|auto", help="Run N workers, which share out the cores and memory."),
    ] = None,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Start no local worker.")] = False,
) -> None:
    """Start the service: the API, the dashboard and a local worker, or several."""
    from spikepod_engine.system.shares import count_shares

    if no_worker and workers is not None:
        raise InputError("give --workers or --no-worker, not both")
    count = 0 if no_worker else count_shares("--workers", "1" if workers is None else workers)

    from spikepod_api.server import listen, serving
    from spikepod_store import logs
    from spikepod_store.settings import Settings

    settings = Settings.from_environment()
    logs.configure(settings)
    chosen_token = settings.admin_token is not None
    with (
        suppress(KeyboardInterrupt),
        serving(settings, listen(host, port), workers=count) as service,
    ):
        print(f"spikepod is serving at {service.url}", flush=True)
        if not chosen_token:
            print(f"Sign in at {service.sign_in_link}", flush=True)
        service.wait()


def demo() -> None:
    """Start the service, and watch it train an example. It needs no download."""
    from spikepod.cli.jobs import follow
    from spikepod.client import Client
    from spikepod_api.server import listen, serving
    from spikepod_store import logs
    from spikepod_store.settings import Settings

    # The demo stays on this machine, whatever servers the environment names.
    for server in ("DATABASE", "BROKER", "STORAGE"):
        os.environ.pop(f"SPIKEPOD_{server}_URL", None)
    settings = Settings.from_environment()
    logs.configure(settings, quiet=True)
    try:
        listener = listen("127.0.0.1", DEFAULT_PORT)
    except InputError:
        listener = listen("127.0.0.1", 0)
    with (
        serving(settings, listener, workers=1, quiet=True) as service,
        Client(service.url, service.token) as client,
    ):
        if sys.stdout.isatty():
            print(f"Watch it in the dashboard: {service.sign_in_link}", file=sys.stderr)
        service.await_worker()
        follow(client.submit(DEMO_SPEC), owned=True)
        if sys.stdout.isatty():
            print(
                f"\nStill serving, until Ctrl-C: {service.sign_in_link}\n"
                "In another terminal, try `spikepod jobs`, or `spikepod submit` with your spec.",
                file=sys.stderr,
            )
            service.wait()
