"""Train spiking neural networks with sparse backpropagation through time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spikepod.errors import InputError, JobFailed, SpikepodError, Unavailable
from spikepod.spec import JobSpec

if TYPE_CHECKING:
    from spikepod.client import Client, Job, Sweep
    from spikepod_engine import plot as plot
    from spikepod_engine.library import Model as Model
    from spikepod_engine.library import load as load
    from spikepod_engine.library import train as train

# The engine's names are left out, so that `import *` works with only the client installed.
__all__ = [
    "Client",
    "InputError",
    "Job",
    "JobFailed",
    "JobSpec",
    "SpikepodError",
    "Sweep",
    "Unavailable",
]


def __getattr__(name: str) -> Any:
    """The client and the engine are loaded on first use, so that the spec alone needs neither."""
    if name in ("Client", "Job", "Sweep"):
        from spikepod import client

        return getattr(client, name)
    if name in ("Model", "load", "plot", "train"):
        try:
            module = import_module(f"spikepod_engine.{'plot' if name == 'plot' else 'library'}")
        except ModuleNotFoundError as error:
            if error.name != "spikepod_engine":
                raise
            raise ModuleNotFoundError(
                f"spikepod.{name} needs the whole of spikepod, and only the client is installed: "
                "install the package spikepod in place of spikepod-client",
                name=error.name,
            ) from None
        return module if name == "plot" else getattr(module, name)
    raise AttributeError(f"module 'spikepod' has no attribute {name!r}")
