"""Live news of jobs. However many streams are open, one small query a tick finds what changed."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from fastapi.concurrency import run_in_threadpool
from sse_starlette import ServerSentEvent

from spikepod.errors import NotFound, Unavailable
from spikepod_store.db.paging import Window
from spikepod_store.queue import history, jobs
from spikepod_store.store import Store

TICK_SECONDS = 0.2
REFRESH_SECONDS = 3  # why a job waits can change while the job itself does not
_BATCH = 500


class Position(NamedTuple):
    """The last epoch and log line that a client has. As text, it is an event's id."""

    epoch: int = 0
    line: int = 0

    def __str__(self) -> str:
        return f"{self.epoch}-{self.line}"


@dataclass(frozen=True)
class _News:
    events: bytes
    position: Position
    job: str | None  # as JSON; None while there are more events to send first
    ended: bool


def _event(kind: str, data: str, position: Position) -> bytes:
    return ServerSentEvent(data, event=kind, id=str(position)).encode()


def _read_news(store: Store, job_id: int, position: Position) -> _News:
    # The job is read first: if it has ended, all that it wrote is then certain to be there.
    job = jobs.get(store, job_id)
    epochs = history.list_metrics(store, job_id, Window(str(position.epoch), _BATCH))
    lines = history.list_log(store, job_id, Window(str(position.line), _BATCH))
    events = []
    for metrics in epochs.items:
        position = position._replace(epoch=metrics.epoch)
        events.append(_event("epoch", metrics.model_dump_json(), position))
    for line in lines.items:
        position = position._replace(line=line.number)
        events.append(_event("log", line.model_dump_json(), position))
    if epochs.next or lines.next:
        return _News(b"".join(events), position, None, False)
    return _News(b"".join(events), position, job.model_dump_json(), job.state.ended)


class Hub:
    """Shares the polling, and the reading of what changed, among all the streams."""

    def __init__(self, store: Store) -> None:
        self._store, self._closing = store, False
        self._watchers: Counter[int] = Counter()
        self._revisions: dict[int, int] = {}
        self._changed: dict[int, asyncio.Event] = {}
        self._reads: dict[tuple[int, int | None, Position], asyncio.Future[_News]] = {}

    @property
    def streams(self) -> int:
        """How many are open."""
        return self._watchers.total()

    def close(self) -> None:
        """End every stream, so that the server can stop. Any thread may call this."""
        self._closing = True

    async def poll(self) -> None:
        """Wake the streams of each job that changes, until closed."""
        refreshed = time.monotonic()
        while not self._closing:
            await asyncio.sleep(TICK_SECONDS)
            if not (watched := list(self._watchers)):
                continue
            with suppress(Unavailable):
                before = self._revisions
                self._revisions = await run_in_threadpool(history.revisions, self._store, watched)
                if refresh := time.monotonic() - refreshed > REFRESH_SECONDS:
                    refreshed = time.monotonic()
                for job_id in watched:
                    if refresh or self._revisions.get(job_id) != before.get(job_id):
                        self._changed.pop(job_id, asyncio.Event()).set()
        for changed in self._changed.values():
            changed.set()

    async def stream(self, job_id: int, position: Position) -> AsyncGenerator[bytes]:
        """Encoded `epoch`, `log` and `job` events, until the job ends or is removed."""
        shown = None
        with self._watching(job_id), suppress(NotFound):
            while not self._closing:
                changed = self._changed.setdefault(job_id, asyncio.Event())
                try:
                    news = await self._read(job_id, position)
                except Unavailable:
                    await changed.wait()
                    continue
                position, events = news.position, news.events
                if news.job not in (None, shown):
                    shown = news.job
                    events += _event("job", news.job or "", position)
                if events:
                    yield events
                if news.ended:
                    return
                if news.job is not None:
                    await changed.wait()

    async def _read(self, job_id: int, position: Position) -> _News:
        key = job_id, self._revisions.get(job_id), position
        if key not in self._reads:
            read = asyncio.ensure_future(
                run_in_threadpool(_read_news, self._store, job_id, position)
            )
            self._reads[key] = read
            read.add_done_callback(lambda _: self._reads.pop(key))
        return await asyncio.shield(self._reads[key])

    @contextmanager
    def _watching(self, job_id: int) -> Iterator[None]:
        self._watchers[job_id] += 1
        try:
            yield
        finally:
            self._watchers[job_id] -= 1
            if not self._watchers[job_id]:
                del self._watchers[job_id]
                self._changed.pop(job_id, None)
