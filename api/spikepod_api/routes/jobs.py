"""`/jobs`: submit, read, stop, resume and remove."""

import hashlib
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import JSONResponse

from spikepod.records import NAME_PATTERN, DryRun, JobRecord, Page, State
from spikepod.spec import JobSpec
from spikepod.spec.loading import filled_in
from spikepod_api.admission import admit
from spikepod_api.dependencies import Caller, Id, Paging, TheStore
from spikepod_api.problems import documented
from spikepod_store.queue import jobs, scheduling
from spikepod_store.queue.partitions import read_partitions

router = APIRouter(prefix="/jobs", tags=["jobs"])
_CHANGE = documented(403, 404, 409)
IdempotencyKey = Annotated[
    str | None,
    Header(
        pattern=r"^[!-~]{1,200}$",
        description="Sending a spec again with the same key gives the first job, not a second.",
    ),
]


@router.post(
    "",
    status_code=201,
    response_model=JobRecord,
    responses={200: {"model": DryRun}, **documented(403, 404, 409, 413, 415)},
)
def submit_job(
    spec: JobSpec,
    store: TheStore,
    user: Caller,
    request: Request,
    response: Response,
    dry_run: Annotated[bool, Query(description="Only check and plan.")] = False,
    idempotency_key: IdempotencyKey = None,
) -> JobRecord | Response:
    """Queue a job."""
    if dry_run:
        submission, plan = admit(store, user, spec, dry_run=True)
        with store.db.read() as connection:
            waiting = scheduling.why_waiting(submission.needs, read_partitions(connection))
        answer = DryRun(spec=filled_in(submission.spec), plan=plan.model_dump(), waiting=waiting)
        return JSONResponse(answer.model_dump(mode="json"))
    job = key = None
    if idempotency_key:
        digest = hashlib.sha256(spec.model_dump_json(exclude_unset=True).encode()).hexdigest()
        key = jobs.RequestKey(idempotency_key, digest)
        job = jobs.find_repeat(store, user, key)
    job = job or jobs.submit(store, user, admit(store, user, spec)[0], key)
    response.headers["Location"] = f"{request.url.path}/{job.id}"
    return job


@router.get("")
def list_jobs(
    store: TheStore,
    window: Paging,
    state: State | None = None,
    owner: Annotated[str | None, Query(pattern=NAME_PATTERN)] = None,
) -> Page[JobRecord]:
    """Everyone's jobs, newest first."""
    return jobs.list_jobs(store, window, state=state, owner=owner)


@router.get("/{id}", responses=documented(404))
def get_job(id: Id, store: TheStore) -> JobRecord:
    """One job."""
    return jobs.get(store, id)


@router.delete("/{id}", status_code=204, responses=_CHANGE)
def remove_job(id: Id, store: TheStore, user: Caller) -> None:
    """Delete a job that is not running, and free its storage."""
    jobs.remove(store, user, id)


@router.post("/{id}/cancel", responses=_CHANGE)
def cancel_job(id: Id, store: TheStore, user: Caller) -> JobRecord:
    """End a job for good. A running one shows a `stop_request` until its worker has stopped it."""
    return jobs.cancel(store, user, id)


@router.post("/{id}/pause", responses=_CHANGE)
def pause_job(id: Id, store: TheStore, user: Caller) -> JobRecord:
    """Hold a job. A running one saves a checkpoint and gives up its worker."""
    return jobs.pause(store, user, id)


@router.post("/{id}/resume", responses=_CHANGE)
def resume_job(id: Id, store: TheStore, user: Caller) -> JobRecord:
    """Queue a paused or failed job again, to go on from its last checkpoint."""
    return jobs.resume(store, user, id)
