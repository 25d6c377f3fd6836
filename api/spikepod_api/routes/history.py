"""`/jobs/{id}/…`: metrics, log, live events and files."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request
from fastapi.responses import StreamingResponse
from sse_starlette import EventSourceResponse

from spikepod.records import Artifact, LogLine, Page
from spikepod.results import EpochMetrics
from spikepod_api.dependencies import Id, Paging, TheStore
from spikepod_api.events import Position
from spikepod_api.problems import documented
from spikepod_store.queue import history, jobs

router = APIRouter(prefix="/jobs/{id}", tags=["jobs"], responses=documented(404))
# A stream then ends, and its client reconnects, so that a revoked token does not go on listening.
STREAM_SECONDS = 300


def _content(media_type: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {}}}}


A_FILE = _content("application/octet-stream")


@router.get("/metrics")
def list_metrics(id: Id, store: TheStore, window: Paging) -> Page[EpochMetrics]:
    """A line for each epoch. An epoch's number serves as a cursor."""
    return history.list_metrics(store, id, window)


@router.get("/logs")
def list_log(id: Id, store: TheStore, window: Paging) -> Page[LogLine]:
    """The log of all attempts. A line's number serves as a cursor."""
    return history.list_log(store, id, window)


@router.get("/events", response_class=StreamingResponse, responses=_content("text/event-stream"))
def stream_events(
    id: Id,
    store: TheStore,
    request: Request,
    last_event_id: Annotated[str, Header(pattern=r"^[0-9]{1,9}-[0-9]{1,9}$")] = "0-0",
) -> EventSourceResponse:
    """Server-sent `epoch`, `log` and `job` events, from the start or from `Last-Event-ID`.

    Reconnect whenever the stream closes, until a `job` event shows that the job has ended.
    """
    jobs.get(store, id)
    position = Position(*map(int, last_event_id.split("-")))

    async def events() -> AsyncIterator[bytes]:
        deadline = time.monotonic() + STREAM_SECONDS
        async with aclosing(request.app.state.hub.stream(id, position)) as stream:
            async for chunk in stream:
                if time.monotonic() > deadline:
                    return
                yield chunk

    return EventSourceResponse(events(), ping=10, send_timeout=60)


@router.get("/artifacts")
def list_artifacts(id: Id, store: TheStore) -> Page[Artifact]:
    """The files of the finished run, or else of its last checkpoint."""
    return Page(items=history.list_artifacts(store, id), next=None)


@router.get("/artifacts/{name}", response_class=StreamingResponse, responses=A_FILE)
def download_artifact(id: Id, name: str, store: TheStore) -> StreamingResponse:
    """One file. Its `ETag` is its SHA-256."""
    return file_response(*history.open_artifact(store, id, name))


def file_response(artifact: Artifact, content: Iterator[bytes]) -> StreamingResponse:
    """A download, which no browser will show as a page."""
    headers = {
        "Content-Length": str(artifact.size),
        "Content-Disposition": f'attachment; filename="{artifact.name}"',
        "ETag": f'"{artifact.sha256}"',
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingResponse(content, media_type="application/octet-stream", headers=headers)
