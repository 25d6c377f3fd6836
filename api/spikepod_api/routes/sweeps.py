"""`/sweeps`: start, read, cancel and remove."""

import hashlib

from fastapi import APIRouter, Request, Response

from spikepod.records import Page
from spikepod.sweeps.records import SweepRecord, SweepReport
from spikepod.sweeps.search import SweepSpec
from spikepod.sweeps.table import to_csv
from spikepod_api import pacing
from spikepod_api.dependencies import Caller, Id, Paging, TheStore
from spikepod_api.problems import documented
from spikepod_api.routes.jobs import IdempotencyKey
from spikepod_api.sweep_admission import admit_sweep
from spikepod_store.queue.jobs import RequestKey
from spikepod_store.sweeps import sweeps

router = APIRouter(prefix="/sweeps", tags=["sweeps"])
_CHANGE = documented(403, 404, 409)
_REST_FOR_A_RUN = 0.005  # seconds. On SQLite, nobody else can write while the runs are inserted


@router.post("", status_code=201, responses=documented(403, 404, 409, 413, 415))
def start_sweep(
    sweep: SweepSpec,
    store: TheStore,
    user: Caller,
    request: Request,
    response: Response,
    idempotency_key: IdempotencyKey = None,
) -> SweepReport:
    """Queue a job for each setting, fold and seed. If one setting is invalid, none is queued."""
    digest = hashlib.sha256(sweep.model_dump_json(exclude_unset=True).encode()).hexdigest()
    key = RequestKey(idempotency_key, digest) if idempotency_key else None
    earlier = sweeps.find_repeat(store, user, key) if key else None
    sweep_id = earlier or sweeps.create(store, user, admit_sweep(store, user, sweep), key)
    response.headers["Location"] = f"{request.url.path}/{sweep_id}"
    report = sweeps.report(store, sweep_id)
    pacing.rest_afterwards(_REST_FOR_A_RUN * sum(report.runs.values()))
    return report


@router.get("")
def list_sweeps(store: TheStore, window: Paging) -> Page[SweepRecord]:
    """Everyone's sweeps, newest first."""
    return sweeps.list_sweeps(store, window)


@router.get("/{id}", responses=documented(404))
def get_sweep(id: Id, store: TheStore) -> SweepReport:
    """One sweep, with the mean, the standard deviation and the runs of each setting."""
    return sweeps.report(store, id)


@router.get(
    "/{id}/table.csv",
    response_class=Response,
    responses={200: {"content": {"text/csv": {}}}, **documented(404)},
)
def download_sweep_table(id: Id, store: TheStore) -> Response:
    """A row for each setting. Text that a spreadsheet would run starts with an apostrophe."""
    headers = {"Content-Disposition": f'attachment; filename="sweep-{id}.csv"'}
    return Response(to_csv(sweeps.report(store, id)), media_type="text/csv", headers=headers)


@router.post("/{id}/cancel", responses=_CHANGE)
def cancel_sweep(id: Id, store: TheStore, user: Caller) -> SweepReport:
    """Cancel every run that has not ended."""
    sweeps.cancel(store, user, id)
    return sweeps.report(store, id)


@router.delete("/{id}", status_code=204, responses=_CHANGE)
def remove_sweep(id: Id, store: TheStore, user: Caller) -> None:
    """Delete a sweep and all its jobs, none of which may be running."""
    sweeps.remove(store, user, id)
