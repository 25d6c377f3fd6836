"""Gives each user a line for the requests that carry JSON, so that nobody can hog the process.

Checking a spec is Python's work, and threads share one interpreter. So a user's requests are taken
one at a time, and a large one is followed by a rest in which only other users are served.
"""

import asyncio
import gc
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from spikepod.errors import Unavailable

MAX_WAITING = 128


def tune_interpreter() -> None:
    """Shorten the pauses that one request causes the others. Call it once the API has started."""
    # A request hands the interpreter over at each query and each use of its socket. Beside a busy
    # thread it then waits this long to get it back, and Python's own 5 ms would add up.
    sys.setswitchinterval(5e-5)
    gc.freeze()  # or each full collection would go through all that the libraries hold


@dataclass
class _Line:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    length: int = 0
    rest: float = 0
    rested_at: float = 0


@dataclass(frozen=True)
class _Turn:
    line: _Line
    end: Callable[[], object]  # for any thread


_turn: ContextVar[_Turn] = ContextVar("turn")


class Lines:
    """The lines of one process."""

    def __init__(self) -> None:
        self._lines: dict[str, _Line] = {}

    @asynccontextmanager
    async def turn(self, user: str) -> AsyncIterator[None]:
        """Wait for the user's earlier requests. Raises `Unavailable` if there are too many."""
        line = self._lines.setdefault(user, _Line())
        if line.length >= MAX_WAITING:
            raise Unavailable(f"{user} already has {MAX_WAITING} requests waiting: try again")
        line.length += 1
        holding = False

        def end() -> None:
            nonlocal holding
            if holding:
                line.rested_at = max(line.rested_at, time.monotonic() + line.rest)
                holding, line.rest = False, 0
                line.lock.release()

        try:
            holding = await line.lock.acquire()
            await asyncio.sleep(line.rested_at - time.monotonic())
            loop = asyncio.get_running_loop()
            _turn.set(_Turn(line, lambda: loop.call_soon_threadsafe(end)))
            yield
        finally:
            line.length -= 1
            end()


class Throttle:
    """Holds each user's bodies, over all their connections, to so many bytes a second."""

    def __init__(self, bytes_per_second: int) -> None:
        self._rate = bytes_per_second
        self._due: dict[str, float] = {}

    async def paced(self, user: str, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """The chunks, each once the user's earlier ones have been paid for."""
        async for chunk in chunks:
            now = time.monotonic()
            due = max(now, self._due.get(user, 0))
            self._due[user] = due + len(chunk) / self._rate
            if chunk:
                await asyncio.sleep(due - now)
                yield chunk


def rest_afterwards(seconds: float) -> None:
    """Make the user's next request wait so long after this one."""
    if turn := _turn.get(None):
        turn.line.rest += seconds


def step_aside() -> None:
    """Let the user's next request go ahead, since this one will only wait for another process."""
    if turn := _turn.get(None):
        turn.end()
