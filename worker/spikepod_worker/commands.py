"""`spikepod worker`."""

from typing import Annotated, Literal

import typer

Backend = Literal["auto", "cpu", "cuda", "ipu", "ipu-sim", "reference"]


def worker(
    backend: Annotated[
        Backend, typer.Option(help="auto takes a GPU if one passes its check, else the CPU.")
    ] = "auto",
    partition: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The worker's name; for ipu, the V-IPU partition."),
    ] = None,
    device: Annotated[int | None, typer.Option(metavar="N", min=0, help="Which GPU.")] = None,
    devices: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=256, help="How many IPUs to offer.")
    ] = None,
    memory: Annotated[
        float | None,
        typer.Option(metavar="GIB", min=0.01, max=1e6, help="Host memory to offer; default: all."),
    ] = None,
    attached: Annotated[bool, typer.Option("--attached", hidden=True)] = False,
    quiet: Annotated[bool, typer.Option("--quiet", hidden=True)] = False,
) -> None:
    """Run jobs on one partition: these cores, a GPU or some IPUs. SIGTERM hands the job back."""
    from spikepod_store import logs
    from spikepod_store.settings import Settings
    from spikepod_worker.app import run_worker
    from spikepod_worker.binding import Request

    request = Request(
        backend, partition, device, devices, round(memory * 2**30) if memory else None
    )
    settings = Settings.from_environment()
    logs.configure(settings, quiet=quiet)
    run_worker(settings, request, attached=attached)
