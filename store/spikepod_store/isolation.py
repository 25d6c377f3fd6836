"""Child processes that get no credentials and cannot outlive their parent."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from spikepod.errors import InputError, SpikepodError

_INHERITED = (
    *("PATH", "HOME", "USER", "LANG", "LC_", "TZ", "TMPDIR", "XDG_CACHE_HOME", "PYTHON"),
    *("LD_LIBRARY_PATH", "DYLD_", "SSL_CERT_", "REQUESTS_CA_BUNDLE", "OMP_", "OPENBLAS_"),
    *("LIBRARY_PATH", "CPATH", "RDMAV_"),  # for Poplar's compiler and fabric
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"),  # for the built-in datasets' downloads
    *(
        "CUDA_",
        "CUPY_",
        "NVIDIA_",
        "NCCL_",
        "POPLAR_",
        "POPART_",
        "POPTORCH_",
        "IPUOF_",
        "GCDA_",
        "VIPU_",
    ),
    "SPIKEPOD_",
)
_SECRET = ("TOKEN", "SECRET", "PASSWORD", "_KEY", "DATABASE_URL", "BROKER_URL", "STORAGE_URL")
FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_WATCH_SECONDS = 0.25


def _inheritable(name: str) -> bool:
    return name.upper().startswith(_INHERITED) and not any(word in name.upper() for word in _SECRET)


@contextmanager
def process_group() -> Iterator[int]:
    """A group whose members end with the block or with this process.

    Its leader is a shell that waits on a pipe from us, and then kills the group. This works
    however we die, even while a member is deep in native code. Being in another group also keeps
    a terminal's Ctrl-C from reaching them.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", "trap '' TERM HUP; read line; kill -s KILL 0"],
        stdin=subprocess.PIPE,
        process_group=0,
        env={},
    ) as watchdog:
        try:
            yield watchdog.pid
        finally:
            _kill_group(watchdog.pid)


def _kill_group(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


@contextmanager
def child_process(
    module: str, arguments: Sequence[str], environment: Mapping[str, str], **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a module. It, and whatever it starts, ends with the block or with this process."""
    inherited = {name: value for name, value in os.environ.items() if _inheritable(name)}
    with (
        process_group() as group,
        subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", module, *arguments],
            stdin=subprocess.DEVNULL,
            process_group=group,
            env={**inherited, **environment},
            **options,
        ) as child,
    ):
        try:
            yield child
        finally:
            _kill_group(group)


def describe_exit(status: int) -> str:
    """How a process ended, as in "the process <did this>"."""
    if status >= 0:
        return f"exited with status {status}"
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"was killed by signal {-status}"


class ChildDied(SpikepodError):
    """A call in a child gave no answer. The message reads on from "it"."""


class ChildKilled(ChildDied):
    """It was ended from outside, through no fault of what it was given."""


def call_in_child(
    function: Callable[..., Any],
    *arguments: Any,
    home: Path,
    seconds: float,
    memory_bytes: int | None = None,
    watch: Callable[[], None] = lambda: None,
) -> Any:
    """Call a module-level function in a child, with limits. Arguments and result are JSON data.

    `watch` is called a few times a second meanwhile, and ends the child if it raises.
    """
    call = json.dumps([function.__module__, function.__name__, arguments, memory_bytes])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with child_process(__name__, [call], {"SPIKEPOD_HOME": str(home)}, **pipes) as child:
        deadline = time.monotonic() + seconds
        while True:
            with suppress(subprocess.TimeoutExpired):
                output, errors = child.communicate(timeout=_WATCH_SECONDS)
                break
            if time.monotonic() > deadline:
                raise ChildDied(f"took more than {seconds:.0f} seconds")
            watch()
    if not output:
        last_words = errors.decode(errors="replace").strip().rpartition("\n")[2][:500]
        kind = ChildKilled if -child.returncode in FROM_OUTSIDE else ChildDied
        raise kind(describe_exit(child.returncode) + (f": {last_words}" if last_words else ""))
    outcome, value = json.loads(output)
    if outcome == "result":
        return value
    raise {"input": InputError, "error": SpikepodError, "died": ChildDied}[outcome](value)


def _answer(module: str, name: str, arguments: list[Any], memory_bytes: int | None) -> list[Any]:
    if memory_bytes is not None:
        # Unlike the address space, this leaves out mapped files, so large sets can still be read.
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    try:
        return ["result", getattr(import_module(module), name)(*arguments)]
    except SpikepodError as error:
        return ["input" if isinstance(error, InputError) else "error", str(error)]
    except MemoryError:
        return ["died", "ran out of memory"]


def _main() -> None:
    with os.fdopen(os.dup(1), "w") as channel:
        os.dup2(2, 1)  # what libraries print must not mix with the answer
        channel.write(json.dumps(_answer(*json.loads(sys.argv[1]))))


if __name__ == "__main__":
    _main()
