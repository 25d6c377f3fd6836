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
    split: Annotated[
        str,
        typer.Option(metavar="N|auto", help="Run N workers, which share out the cores and memory."),
    ] = "1",
    share: Annotated[int | None, typer.Option(hidden=True, min=1)] = None,
    attached: Annotated[bool, typer.Option("--attached", hidden=True)] = False,
    quiet: Annotated[bool, typer.Option("--quiet", hidden=True)] = False,
) -> None:
    """Run jobs on one partition: these cores, a GPU or some IPUs. SIGTERM hands the job back."""
    from spikepod_engine.system import shares

    memory_bytes = round(memory * 2**30) if memory else None
    count = shares.count_shares("--split", split, memory_bytes)
    if share:
        own = shares.split(count, memory_bytes)[share - 1]
        own.confine()  # before any library counts the cores, or starts a thread
        memory_bytes = own.memory_bytes

    from spikepod_store import logs
    from spikepod_store.settings import Settings
    from spikepod_worker.binding import Request

    last = count if count > 1 else None  # what suits the last share suits them all
    request = Request(backend, partition, device, devices, memory_bytes, share or last)
    settings = Settings.from_environment()
    logs.configure(settings, quiet=quiet)
    if count > 1 and not share:
        from spikepod_worker.splitting import run_split

        given = {"backend": backend, "partition": partition, "devices": devices, "memory": memory}
        options = [f"--{name}={value}" for name, value in given.items() if value is not None]
        raise typer.Exit(run_split(settings, count, options))

    from spikepod_worker.app import run_worker

    run_worker(settings, request, attached=attached)
