"""Counts and logs each request, and reports the state of the queue to Prometheus."""

import logging
import time
from collections import Counter as Tally
from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spikepod.errors import Unavailable
from spikepod.records import Worker
from spikepod_api.events import Hub
from spikepod_api.probes import PATIENCE_SECONDS, Probe
from spikepod_store import space
from spikepod_store.queue import jobs
from spikepod_store.queue.partitions import read_partitions
from spikepod_store.store import Store

log = logging.getLogger("spikepod.requests")
_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE")
_UNLOGGED = ("/healthz", "/readyz", "/metrics")


class _Queue(Collector):
    def __init__(self, store: Store, hub: Hub) -> None:
        self._store, self._hub = store, hub
        self._probe = Probe(lambda: list(self._from_database()))

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily("spikepod_event_streams", "Open event streams.", self._hub.streams)
        room = space.room(self._store.settings, self._store.settings.home)
        yield GaugeMetricFamily("spikepod_disk_room_bytes", "Free, beyond the reserve.", room)
        try:
            gauges = self._probe.ask().result(PATIENCE_SECONDS)
        except (Unavailable, TimeoutError):
            gauges = []
        yield GaugeMetricFamily("spikepod_database_up", "1 if it answers.", bool(gauges))
        yield from gauges

    def _from_database(self) -> Iterator[GaugeMetricFamily]:
        by_state = GaugeMetricFamily("spikepod_jobs", "Jobs, by state.", labels=["state"])
        for state, count in jobs.count_by_state(self._store).items():
            by_state.add_metric([state], count)
        yield by_state
        with self._store.db.read() as connection:
            statuses = Tally(partition.worker.status for partition in read_partitions(connection))
        by_status = GaugeMetricFamily("spikepod_workers", "Workers, by status.", labels=["status"])
        for status in get_args(Worker.model_fields["status"].annotation):
            by_status.add_metric([status], statuses[status])
        yield by_status


def make_registry(store: Store, hub: Hub) -> CollectorRegistry:
    """The metrics of one API process."""
    registry = CollectorRegistry()
    registry.register(_Queue(store, hub))
    ProcessCollector(registry=registry)
    return registry


class RequestMonitor:
    """Times a request up to its answer's first byte. A query may hold a token, so is left out."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self.app = app
        labels = ["method", "route"]
        self._count = Counter(
            "spikepod_requests", "Requests answered.", [*labels, "status"], registry=registry
        )
        self._seconds = Histogram(
            "spikepod_request_seconds", "Time to the first byte.", labels, registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        began = time.perf_counter()

        async def note(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._record(scope, message["status"], time.perf_counter() - began)
            await send(message)

        try:
            return await self.app(scope, receive, note)
        except Exception:
            self._record(scope, 500, time.perf_counter() - began)
            raise

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        method, path = scope["method"] if scope["method"] in _METHODS else "other", scope["path"]
        route = getattr(scope.get("route"), "name", "none")
        self._count.labels(method, route, status).inc()
        self._seconds.labels(method, route).observe(seconds)
        polled = status == 200 and scope.get("state", {}).get("polling")  # by an open dashboard
        if path not in _UNLOGGED and not polled:
            fields = {
                "method": method,
                "path": path,
                "status": status,
                "seconds": round(seconds, 4),
            }
            user = scope.get("state", {}).get("user")
            log.info("%s %s %s", method, path, status, extra=fields | {"user": user})
