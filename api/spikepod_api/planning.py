"""Plans each distinct job once. A sweep's settings often differ in nothing that a plan reads."""

import hashlib
from typing import Any

from spikepod.spec import JobSpec
from spikepod_engine import backends

_UNPLANNED: dict[str, Any] = {
    "name": True,
    "tags": True,
    "train": {"epochs", "shuffle", "lr", "schedule", "init"},
}


class Planner:
    """Remembers its answers, so keep it for one request."""

    def __init__(self) -> None:
        self._plans: dict[bytes, backends.Plan] = {}
        self._verdicts: dict[tuple[str, bytes], bool] = {}

    def plan(self, spec: JobSpec) -> backends.Plan:
        """As `backends.plan`."""
        if (key := _key(spec)) not in self._plans:
            self._plans[key] = backends.plan(spec)
        return self._plans[key]

    def can_run(self, backend: str, spec: JobSpec) -> bool:
        """As `backends.can_run`, from the spec alone."""
        if (key := (backend, _key(spec))) not in self._verdicts:
            self._verdicts[key] = backends.can_run(backend, backends.least_setup(spec))
        return self._verdicts[key]


def _key(spec: JobSpec) -> bytes:
    return hashlib.sha256(spec.model_dump_json(exclude=_UNPLANNED).encode()).digest()
