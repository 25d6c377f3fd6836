"""Puts the API together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI

from spikepod_api import dashboard, problems
from spikepod_api.dependencies import signed_in
from spikepod_api.events import Hub
from spikepod_api.guard import BodyGuard
from spikepod_api.monitoring import RequestMonitor, make_registry
from spikepod_api.pacing import Lines
from spikepod_api.predicting.pool import Pool
from spikepod_api.routes import (
    health,
    history,
    inputs,
    jobs,
    predictions,
    sweeps,
    tokens,
    uploads,
    workers,
)
from spikepod_store.store import Store

PREFIX = "/api/v1"


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """The document, with the schema that every error response refers to."""
        document = super().openapi()
        schema = problems.ProblemDocument.model_json_schema(
            ref_template="#/components/schemas/{model}"
        )
        document["components"]["schemas"] |= {**schema.pop("$defs"), "ProblemDocument": schema}
        return document


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    poller = asyncio.create_task(app.state.hub.poll())
    cooler = asyncio.create_task(app.state.predictors.cool())
    yield
    poller.cancel()
    cooler.cancel()
    await asyncio.wait([cooler])


def create_app(store: Store) -> FastAPI:
    """The ASGI application."""
    app = _Api(
        title="spikepod",
        version=version("spikepod"),
        summary="Trains spiking neural networks with sparse backpropagation through time.",
        lifespan=_lifespan,
        docs_url=None,  # these pages would load scripts from another host
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.store, app.state.hub = store, Hub(store)
    app.state.registry = make_registry(store, app.state.hub)
    problems.install(app, dashboard.page_for_status)
    app.state.probes = health.probes_for(store)
    app.state.lines, app.state.predictors = Lines(), Pool(store)
    app.add_middleware(BodyGuard, prefix=PREFIX, bytes_per_second=256 * 2**10)
    app.add_middleware(BodyGuard, prefix="/new/", bytes_per_second=32 * 2**10)  # these hold YAML
    app.add_middleware(RequestMonitor, registry=app.state.registry)

    api = APIRouter(
        prefix=PREFIX,
        dependencies=[Depends(signed_in)],
        responses=problems.documented(401, 422, 503),
    )
    for routes in (jobs, history, inputs, predictions, sweeps, uploads, workers, tokens):
        api.include_router(routes.router)
    app.include_router(api)
    app.include_router(health.router)
    app.include_router(dashboard.router)
    return app
