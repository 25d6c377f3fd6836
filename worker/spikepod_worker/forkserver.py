"""Starts training processes as forks of one that has done its imports, and has seen no job.

The worker sends a process group and two pipes over a socket. The server answers with the fork's
process id, and later with its exit status. Unlike `multiprocessing`'s, this server has none of
the worker's environment, and so none of its credentials.
"""

import gc
import os
import select
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from spikepod_store.isolation import (
    FROM_OUTSIDE,
    ChildDied,
    ChildKilled,
    child_process,
    describe_exit,
    process_group,
)

_NUMBER = struct.Struct("i")
_IMPORT_SECONDS = 300
_LOOK_SECONDS = 0.5
_HALTED = (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)


def serve(descriptor: int) -> int:
    """The server's loop. It returns only in a fork, and gives that its pipe for messages."""
    gc.freeze()  # a fork's collections would otherwise copy every page of objects
    # A worker that is killed resets the socket, and takes the process group with it.
    with socket.socket(fileno=descriptor) as channel, suppress(ConnectionError, PermissionError):
        while (request := socket.recv_fds(channel, _NUMBER.size, 2))[0]:
            (group,), (messages, printed) = _NUMBER.unpack(request[0]), request[1]
            if not (pid := os.fork()):
                os.setpgid(0, group)
                os.dup2(printed, 1)
                os.dup2(printed, 2)
                os.close(printed)
                os.set_inheritable(messages, False)
                return messages
            os.close(messages)
            os.close(printed)
            # A shutdown may signal every process, and the fork needs us until its checkpoint.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            channel.sendall(_NUMBER.pack(pid))
            channel.sendall(_NUMBER.pack(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    raise SystemExit


def _receive(channel: socket.socket, seconds: float) -> int | None:
    """The server's next number, if it comes in time. Raises `ConnectionError` if it has gone."""
    if not select.select([channel], [], [], seconds)[0]:
        return None
    if not (answer := channel.recv(_NUMBER.size, socket.MSG_WAITALL)):
        raise ConnectionError
    return int(_NUMBER.unpack(answer)[0])


class Fork:
    """As much of `subprocess.Popen` as a worker needs. It is lost with its server."""

    def __init__(self, pid: int, channel: socket.socket) -> None:
        self.pid, self.channel = pid, channel
        self.returncode: int | None = None

    def poll(self, seconds: float = 0) -> int | None:
        """Its exit status, if it ends within that time."""
        if self.returncode is None:
            try:
                self.returncode = _receive(self.channel, seconds)
            except ConnectionError:
                self._signal(signal.SIGKILL)
                self.returncode = -signal.SIGKILL
        return self.returncode

    def terminate(self) -> None:
        """Ask it to stop."""
        if self.poll() is None:
            self._signal(signal.SIGTERM)

    def kill(self) -> None:
        """End it at once."""
        if self.poll() is None:
            self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)


class ForkServer:
    """The worker's side. The module is run with its socket's descriptor, and a file's path."""

    def __init__(self, module: str, file: Path, environment: dict[str, str], lock: int) -> None:
        self._module, self._file, self._environment, self._lock = module, file, environment, lock
        self._stack = ExitStack()
        self._server: subprocess.Popen[Any] | None = None

    def keep_ready(self) -> None:
        """Start the server, or replace one that has died or frozen. This does not wait for it."""
        if self._is_sound():
            return
        self.close()
        self._channel, theirs = socket.socketpair()
        self._stack.enter_context(self._channel)
        with theirs:
            self._server = self._stack.enter_context(
                child_process(
                    self._module,
                    [str(theirs.fileno()), str(self._file)],
                    self._environment,
                    stdout=subprocess.DEVNULL,
                    pass_fds=(theirs.fileno(), self._lock),
                )
            )

    def close(self) -> None:
        """End the server."""
        self._server = None
        self._stack.close()

    @contextmanager
    def fork(self, messages: int, printed: int) -> Iterator[Fork]:
        """A process that writes to those pipes. It, and whatever it starts, ends with the block."""
        self.keep_ready()
        with process_group() as group:
            fork = Fork(self._request(group, [messages, printed]), self._channel)
            try:
                yield fork
            finally:
                fork.kill()
                while fork.poll(_LOOK_SECONDS) is None:
                    if not self._is_sound():
                        fork.returncode = -signal.SIGKILL
                        self.close()

    def _request(self, group: int, pipes: list[int]) -> int:
        server, deadline = self._server, time.monotonic() + _IMPORT_SECONDS
        assert server is not None
        try:
            socket.send_fds(self._channel, [_NUMBER.pack(group)], pipes)
            while self._is_sound() and time.monotonic() < deadline:
                if (pid := _receive(self._channel, _LOOK_SECONDS)) is not None:
                    return pid
        except ConnectionError:
            with suppress(subprocess.TimeoutExpired):
                server.wait(5)  # for its own status
        self.close()
        if -server.returncode in FROM_OUTSIDE:
            raise ChildKilled(f"the training process {describe_exit(server.returncode)}")
        how = describe_exit(server.returncode)
        raise ChildDied(f"the training process {how} as it started: see the worker's log")

    def _is_sound(self) -> bool:
        if self._server is None or self._server.poll() is not None:
            return False
        return psutil.Process(self._server.pid).status() not in _HALTED
