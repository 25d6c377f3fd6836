"""The routes for machines that watch the service. They need no token, and name no user or job."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from spikepod.errors import Unavailable
from spikepod_api.probes import PATIENCE_SECONDS, Probe
from spikepod_api.problems import documented
from spikepod_store.store import Store

router = APIRouter(tags=["operations"])
log = logging.getLogger("spikepod.api")


class Readiness(BaseModel):
    """Which servers answer."""

    database: bool
    storage: bool
    broker: bool


@router.get("/healthz")
async def check_alive() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


def probes_for(store: Store) -> dict[str, Probe[bool]]:
    """What `/readyz` asks."""
    checks = {
        "database": store.db.check,
        "storage": store.storage.check,
        "broker": store.waker.check,
    }
    return {name: Probe(partial(_answers, check)) for name, check in checks.items()}


# Neither this nor `/metrics` uses the threads of other requests, which a frozen server would hold.
@router.get("/readyz", responses=documented(503))
async def check_ready(request: Request) -> Readiness:
    """The database and the storage answer. Without the broker, jobs only start a little later."""
    asked = {name: asyncio.wrap_future(p.ask()) for name, p in request.app.state.probes.items()}
    await asyncio.wait(asked.values(), timeout=PATIENCE_SECONDS)
    for name in ("database", "storage"):
        if not asked[name].done():
            raise Unavailable(
                f"the {name} does not answer in {PATIENCE_SECONDS} s: it is frozen, or a frozen "
                "process has locked it"
            )
        if not asked[name].result():
            raise Unavailable(f"the {name} does not answer")
    return Readiness(**{name: answer.done() and answer.result() for name, answer in asked.items()})


def _answers(check: Callable[[], None]) -> bool:
    try:
        check()
    except Unavailable as error:
        log.warning("%s", error)  # it may name hosts, so it goes to the log and not to the caller
        return False
    return True


@router.get("/metrics", response_class=PlainTextResponse)
async def read_prometheus_metrics(request: Request) -> Response:
    """Jobs, workers and requests, in Prometheus's text format."""
    text = await asyncio.to_thread(generate_latest, request.app.state.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
