"""The web dashboard.

The server renders every page (`templates/`), and so escapes all of users' text in one place. A
page stays live by fetching itself again; `static/js/` patches it, draws the charts and calls the
API for changes.
"""

from fastapi import APIRouter

from spikepod_api.dashboard import (
    assets,
    compare,
    datasets,
    job,
    job_list,
    new,
    service,
    signing_in,
    sweeps,
)
from spikepod_api.dashboard.pages import page_for_status

__all__ = ["page_for_status", "router"]

router = APIRouter(include_in_schema=False)
for _pages in (assets, signing_in, job_list, job, compare, new, sweeps, datasets, service):
    router.include_router(_pages.router)
