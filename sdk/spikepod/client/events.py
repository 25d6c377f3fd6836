"""Follows a job's server-sent events, across restarts of the service."""

import math
import time
from collections.abc import Generator, Iterable, Iterator

from spikepod.client.connection import Connection
from spikepod.errors import Unavailable
from spikepod.records import JobRecord, LogLine
from spikepod.results import EpochMetrics
from spikepod.retrying import retries

Event = JobRecord | EpochMetrics | LogLine
OUTAGE_SECONDS = 600
_RECONNECT_SECONDS = 0.25  # after a stream that the service, or we, ended in good order
_KINDS: dict[str, type[Event]] = {"job": JobRecord, "epoch": EpochMetrics, "log": LogLine}


def follow(connection: Connection, job_id: int, timeout: float | None = None) -> Iterator[Event]:
    """Each epoch and log line once, and the job whenever it changes, until it ends."""
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    path, last_id, heard_at = f"/jobs/{job_id}/events", "0-0", time.monotonic()

    def hopeless(_: Exception) -> bool:
        return time.monotonic() >= min(deadline, heard_at + OUTAGE_SECONDS)

    def listen() -> Generator[Event, None, bool]:
        """One connection's events, and whether the job has ended."""
        nonlocal last_id, heard_at
        # The service sends something every 10 s, so a longer silence is a dead connection.
        silence = min(30, max(deadline - time.monotonic(), 0.5))
        headers = {"Last-Event-ID": last_id}
        with connection.stream("GET", path, headers=headers, timeout=silence) as response:
            for fields in _parse(response.iter_bytes()):
                last_id, heard_at = fields.get("id", last_id), time.monotonic()
                if kind := _KINDS.get(fields.get("event", "")):
                    event: Event = connection.parse(kind, fields["data"])
                    yield event
                    if isinstance(event, JobRecord) and event.state.ended:
                        return True
                # Reconnect with a shorter timeout, sooner than sleep through the deadline.
                if kind in (None, JobRecord) and deadline - heard_at < silence - 0.5:
                    break
        return False

    while True:
        try:
            for attempt in retries(unless=hopeless):
                with attempt:
                    if (yield from listen()):
                        return
        except Unavailable:
            if time.monotonic() < deadline:
                raise
        if time.monotonic() >= deadline:
            raise TimeoutError(f"job {job_id} has not ended after {timeout:g} s")
        time.sleep(_RECONNECT_SECONDS)


def _parse(chunks: Iterable[bytes]) -> Iterator[dict[str, str]]:
    """The fields of each event. Only LF ends a line: a job's name may hold other line breaks."""
    fields: dict[str, str] = {}
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            if text := line.decode(errors="replace").removesuffix("\r"):
                key, _, value = text.partition(":")
                fields[key] = value.removeprefix(" ")
            else:
                yield fields
                fields = {}
