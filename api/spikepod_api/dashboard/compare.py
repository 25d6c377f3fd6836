"""`/compare`: several jobs' curves on one set of charts, and how their specs differ."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from fastapi import Query, Response
from pydantic import Field

from spikepod.errors import NotFound
from spikepod.records import JobRecord
from spikepod.spec import JobSpec, parse_spec
from spikepod.sweeps.table import value_text
from spikepod_api.dashboard import queries
from spikepod_api.dashboard.form import flatten
from spikepod_api.dashboard.job import curves_of
from spikepod_api.dashboard.pages import Visitor, page_router
from spikepod_store.db.paging import MAX_ID
from spikepod_store.files.names import distinct_names
from spikepod_store.queue import jobs
from spikepod_store.store import Store

router = page_router()
MAX_JOBS = 10  # as many as there are colours that people can tell apart
_POINTS = 500
Chosen = Annotated[list[Annotated[int, Field(ge=1, le=MAX_ID)]], Query(default_factory=list)]


def _existing(store: Store, ids: list[int]) -> Iterator[JobRecord]:
    for job_id in list(dict.fromkeys(ids))[:MAX_JOBS]:
        with suppress(NotFound):
            yield jobs.get(store, job_id)


def _differences(store: Store, records: list[JobRecord]) -> dict[str, list[str | None]]:
    """For each key on which the specs disagree, each job's value; None if it has no such key."""
    # A job of an earlier release lacks the newer keys, and ran as their defaults do.
    specs = [flatten(parse_spec(job.spec).model_dump(mode="json")) for job in records]
    names = distinct_names(store, *(value for spec in specs for value in spec.values()))
    sections = list(JobSpec.model_fields)
    keys = dict.fromkeys(key for spec in specs for key in spec if key != "name")
    rows = {}
    for key in sorted(keys, key=lambda key: sections.index(key.partition(".")[0])):
        texts = [value_text(spec[key]) if key in spec else None for spec in specs]
        if len(set(texts)) > 1:
            rows[key] = [text and names.get(text, text) for text in texts]
    return rows


@router.get("/compare")
def compare_page(job: Chosen, visit: Visitor) -> Response:
    """Jobs that have been removed are left out."""
    records = list(_existing(visit.store, job))
    return visit.page(
        "compare.html",
        jobs=records,
        left_out=max(0, len(set(job)) - MAX_JOBS),
        deleted=min(len(set(job)), MAX_JOBS) - len(records),
        differences=_differences(visit.store, records),
    )


@router.get("/compare/existing")
def existing_jobs(job: Chosen, visit: Visitor) -> Response:
    """For the list's ticks, which may be on jobs that it does not show."""
    return visit.data(queries.existing(visit.store, job[:MAX_JOBS]))


@router.get("/compare/curves")
def compare_curves(job: Chosen, visit: Visitor) -> Response:
    """For the charts."""
    return visit.data([curves_of(visit.store, j, _POINTS) for j in _existing(visit.store, job)])
