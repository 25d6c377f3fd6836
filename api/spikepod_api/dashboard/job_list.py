"""`/`: the list of jobs."""

import math
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field

from spikepod.records import State
from spikepod_api.dashboard import queries, signing_in
from spikepod_api.dashboard.pages import Visit, page_router
from spikepod_api.dashboard.queries import Order, Search
from spikepod_api.dependencies import Bearer, TheStore, signed_in
from spikepod_store.db.paging import MAX_ID

router = page_router()
PAGE_SIZE = 50


class _Choice(BaseModel):
    state: State | None = None
    owner: str = Field("", max_length=100, pattern=r"^[^\x00]*$")
    sweep: int | None = Field(None, ge=1, le=MAX_ID)
    q: str = Field("", max_length=200, pattern=r"^[^\x00]*$")
    sort: Order = "id"
    dir: Literal["asc", "desc"] = "desc"
    page: int = Field(1, ge=1)
    token: str | None = None


@router.get("/")
def jobs_page(
    request: Request, store: TheStore, choice: Annotated[_Choice, Query()], bearer: Bearer
) -> Response:
    """Filtered, sorted and paged. With `?token=`, this is the link that `serve` prints."""
    if choice.token is not None:
        view = request.url.remove_query_params("token").query
        return signing_in.enter(request, store, choice.token, f"/?{view}".removesuffix("?"))
    visit = Visit(request, store, signed_in(request, store, bearer))
    search = Search(
        choice.state, choice.owner, choice.sweep, choice.q, choice.sort, choice.dir == "desc"
    )
    counts = queries.count_jobs(store, search)
    total = counts[choice.state] if choice.state else sum(counts.values())
    pages = max(1, math.ceil(total / PAGE_SIZE))
    page = min(choice.page, pages)
    jobs = queries.find_jobs(store, search, (page - 1) * PAGE_SIZE, PAGE_SIZE)
    return visit.page(
        "jobs.html",
        choice=choice,
        counts=counts,
        jobs=jobs,
        lines=queries.sparklines(store, jobs),
        times=queries.run_times(store, jobs),
        owners=sorted({*queries.owners(store), choice.owner} - {""}),
        paging={"page": page, "pages": pages, "total": total, "skipped": (page - 1) * PAGE_SIZE},
    )


@router.get("/jobs")
def jobs_alias() -> Response:
    """What is left when somebody shortens a job's address."""
    return RedirectResponse("/", 303)
