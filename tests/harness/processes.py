"""Free ports, waiting, and processes that can be stopped and started again."""

import os
import secrets
import signal
import socket
import subprocess
import time
from contextlib import suppress

import psutil

_given_out = set()
# Each of pytest's processes has ports of its own, since one may stay unbound for a while.
_LANES = 8
_LANE = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % _LANES


def free_port():
    """Below the range of outgoing connections, which could take it while its server is down."""
    while True:
        port = secrets.choice(range(20_000 + _LANE, 32_000, _LANES))
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            if port not in _given_out:
                _given_out.add(port)
                return port


def until(condition, what="", seconds=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what or condition}")
        time.sleep(0.03)
    return value


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def has_ended(pid):
    try:
        return is_gone(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return True


class Process:
    """A command whose output goes to a file, over all its runs."""

    def __init__(self, command, log, **options):
        self.command, self.log, self.options = [str(part) for part in command], log, options
        self.popen, self._earlier_bytes = None, 0

    def start(self):
        with self.log.open("ab") as file:
            self._earlier_bytes = file.tell()
            self.popen = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, **self.options
            )
        return self

    @property
    def alive(self):
        return self.popen is not None and self.popen.poll() is None

    def output(self):
        return self.log.read_text(errors="replace")

    def latest_output(self):
        """Since it was last started."""
        return self.log.read_bytes()[self._earlier_bytes :].decode(errors="replace")

    def wait_for(self, condition):
        """Wait for a sign of life, failing at once if the process exits."""

        def check():
            assert self.alive, f"{self.command} exited:\n{self.output()[-3000:]}"
            return condition()

        return until(check, f"{self.command[:2]} to start")

    def send(self, number):
        self.popen.send_signal(number)

    def stop(self, number=signal.SIGTERM):
        """Send a signal, and give the exit status."""
        self.send(number)
        self.send(signal.SIGCONT)
        try:
            return self.popen.wait(100)
        finally:
            self.popen.kill()

    def descendants(self):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.popen.pid).children(recursive=True) if self.alive else []
        return []

    def kill_all(self):
        """End the process and all that it started."""
        for child in self.descendants():
            with suppress(ProcessLookupError):
                os.kill(child.pid, signal.SIGKILL)
        if self.alive:
            self.stop(signal.SIGKILL)
