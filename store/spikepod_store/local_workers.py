"""Keeps workers running on this machine, for `serve` and for `worker --split`."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from spikepod_store.isolation import describe_exit

log = logging.getLogger("spikepod.workers")
_LONGEST_PAUSE = 60


@contextmanager
def local_workers(
    count: int, options: Sequence[str], on_error: Callable[[int], None] | None = None
) -> Iterator[None]:
    """Run a `spikepod worker` on each of `count` shares of the machine, until the block ends.

    Each holds a pipe from us, and stops when that closes. One that ends is started again; but if
    it exits with an error and there is an `on_error`, that is given its status instead.
    """
    theirs, ours = os.pipe()
    closing = threading.Event()

    def keep_running(number: int) -> None:
        command = [sys.executable, "-P", "-m", "spikepod", "worker", "--attached", *options]
        name, pause = "the local worker", 1
        if count > 1:
            command += ["--split", str(count), "--share", str(number)]
            name = f"local worker {number} of {count}"
        while not closing.is_set():
            began = time.monotonic()
            status = subprocess.call(command, stdin=theirs, process_group=0)
            if closing.is_set():
                return
            if on_error and status > 0:
                on_error(status)
                return
            log.error("%s %s; starting another", name, describe_exit(status))
            if time.monotonic() - began > _LONGEST_PAUSE:
                pause = 1
            closing.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    keepers = [
        threading.Thread(target=keep_running, args=[number], name="local worker", daemon=True)
        for number in range(1, count + 1)
    ]
    for keeper in keepers:
        keeper.start()
    try:
        yield
    finally:
        closing.set()
        os.close(ours)
        for keeper in keepers:
            keeper.join()
        os.close(theirs)
