"""`/workers` and `/tokens`."""

from fastapi import Response

from spikepod.records import State
from spikepod_api.dashboard import queries
from spikepod_api.dashboard.pages import Visitor, page_router
from spikepod_api.dashboard.queries import Search
from spikepod_api.dependencies import MAX_PAGE, Paging
from spikepod_store.accounts import users
from spikepod_store.db.paging import Window
from spikepod_store.queue import jobs, partitions

router = page_router()
_QUEUE_SHOWN = 20


@router.get("/workers")
def workers_page(visit: Visitor) -> Response:
    """Each partition with its job, and the head of the queue."""
    store = visit.store
    queued = Search(State.QUEUED, order="queue", descending=False)
    running = queries.find_jobs(store, Search(State.RUNNING), 0, MAX_PAGE)
    return visit.page(
        "workers.html",
        workers=partitions.list_workers(store, Window(limit=MAX_PAGE)).items,
        running={job.id: job for job in running},
        queue=queries.find_jobs(store, queued, 0, _QUEUE_SHOWN),
        queued=jobs.count_by_state(store)[State.QUEUED],
    )


@router.get("/tokens")
def tokens_page(visit: Visitor, window: Paging) -> Response:
    """For admins."""
    visit.user.require_admin("manage tokens")
    return visit.page("tokens.html", page=users.list_tokens(visit.store, window), window=window)
