"""Runs conversion on several cores, with a bounded amount of work in memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from spikepod_engine.system import machine

Progress = Callable[[str, int, int], None]  # label, done, total
Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    """Like `map`, on threads, taking only a few items ahead of the caller.

    Threads start at once and die with the process, and NumPy, zlib and hashlib release the GIL.
    """
    threads = min(machine.cores(), MAX_THREADS)
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
