"""Shares a few predictors among users: one each at a time, in the order of asking."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from fastapi.concurrency import run_in_threadpool

from spikepod.errors import Unavailable
from spikepod_api.predicting.predictor import Predictor
from spikepod_store.store import Store

PREDICTORS = 3
MAX_WAIT_SECONDS = 90
KEEP_WARM_SECONDS = 600


class Pool:
    """The predictors of one API process. A request that waits holds no thread."""

    def __init__(self, store: Store) -> None:
        self._all = [Predictor(store, core) for core in range(PREDICTORS)]
        self._idle = set(self._all)
        self._free = asyncio.Semaphore(PREDICTORS)
        self._lines: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def predictor(self, user: str) -> AsyncIterator[Predictor]:
        """The user's last one if it is idle, else an unused one, else the one idle for longest."""
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(MAX_WAIT_SECONDS):
                    await stack.enter_async_context(self._lines[user])
                    await stack.enter_async_context(self._free)
            except TimeoutError:
                raise Unavailable("the service is busy with other predictions: try again") from None
            chosen = min(self._idle, key=lambda p: (p.user != user, p.user is not None, p.used_at))
            self._idle.remove(chosen)
            stack.callback(self._idle.add, chosen)
            chosen.user = user
            yield chosen

    async def cool(self) -> None:
        """End children that have long been idle, and all of them when this is cancelled."""
        try:
            while True:
                await asyncio.sleep(KEEP_WARM_SECONDS / 20)
                for predictor in self._all:
                    await self._stop_if_idle(predictor)
        finally:
            for predictor in self._all:
                predictor.stop()

    async def _stop_if_idle(self, predictor: Predictor) -> None:
        async with self._free:
            stale = time.monotonic() - predictor.used_at > KEEP_WARM_SECONDS
            if stale and predictor in self._idle:
                self._idle.remove(predictor)
                try:
                    await run_in_threadpool(predictor.stop)
                finally:
                    self._idle.add(predictor)
