"""The engine's end of the PopTorch runner, `ipu_kernels/runner/main.py`."""

import contextlib
import io
import json
import os
import shutil
import socket
import subprocess
from multiprocessing.connection import Connection

import numpy as np

from spikepod.errors import InputError, SpikepodError
from spikepod.home import home
from spikepod_engine.backends.base import DeviceError
from spikepod_engine.backends.ipu.staged import native_folder
from spikepod_engine.model.neurons import Array


def no_sdk(cause: str) -> InputError:
    """For a machine without Graphcore's software."""
    return InputError(
        f"the ipu back end needs Graphcore's Poplar SDK, but {cause}. Enable the SDK and set "
        "SPIKEPOD_IPU_PYTHON to its Python, or use the back end ipu-sim, which needs neither"
    )


def _interpreter() -> str:
    return os.environ.get("SPIKEPOD_IPU_PYTHON") or "python3.8"


def find_sdk() -> str:
    """The path of the SDK's Python. Whether that has PopTorch shows only when it starts."""
    if not shutil.which("popc"):
        raise no_sdk("its compiler popc is not on the PATH")
    if not (python := shutil.which(_interpreter())):
        raise no_sdk(f"there is no {_interpreter()}")
    return python


class Runner:
    """A process that holds IPUs for one job. It ends at its first error."""

    def __init__(self, defaults: dict[str, str]) -> None:
        python = find_sdk()
        ours, theirs = socket.socketpair()
        script = native_folder() / "ipu_kernels" / "runner" / "main.py"
        cache = os.environ.get("SPIKEPOD_IPU_CACHE") or home() / "ipu"
        with theirs:
            self._process = subprocess.Popen(
                [python, script, str(theirs.fileno()), cache],
                stdin=subprocess.DEVNULL,
                stdout=2,  # results go to stdout, and the SDK's logs are not results
                pass_fds=[theirs.fileno()],
                env=defaults | os.environ,
            )
        self._connection = Connection(ours.detach())

    def call(self, header: object, arrays: dict[str, Array] | None = None) -> dict[str, Array]:
        """Send one request, and wait for its reply."""
        request = io.BytesIO()
        np.savez(request, allow_pickle=False, header=json.dumps(header), **(arrays or {}))
        with contextlib.suppress(OSError):  # if it has ended, it may have said why
            self._connection.send_bytes(request.getvalue())
        try:
            reply = self._connection.recv_bytes()
        except (EOFError, OSError):
            self.close()
            status = self._process.returncode
            raise SpikepodError(f"the IPU runner ({_interpreter()}) ended with {status=}") from None
        if reply.startswith(b"{"):
            self.close()
            raise _error(**json.loads(reply))
        return dict(np.load(io.BytesIO(reply)))

    def close(self) -> None:
        """End the process, which frees the IPUs."""
        self._connection.close()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def _error(kind: str, message: str, action: str = "") -> SpikepodError:
    match kind:
        case "no-sdk":
            return no_sdk(f"{_interpreter()} cannot import poptorch ({message})")
        case "recoverable":
            # Poplar calls a fault recoverable even if it takes a power cycle.
            text = f"an IPU failed, and needs {action}: {message}"
            return DeviceError(text, recoverable=action != "FULL_RESET")
        case "unrecoverable":
            return DeviceError(f"an IPU failed for good: {message}", recoverable=False)
        case "poptorch" if "Failed to acquire" in message:
            return DeviceError(f"the partition's IPUs are not free: {message}", recoverable=True)
        case "poptorch" if "out of memory" in message.lower():
            return SpikepodError(
                "the network does not fit on the IPUs after all: lower train.batch_size or "
                f"sparsity.max_activity, or shrink model.layers. Poplar says: {message}"
            )
        case "build":
            return SpikepodError(message)
    return SpikepodError(f"the IPU runner failed: {message}")
