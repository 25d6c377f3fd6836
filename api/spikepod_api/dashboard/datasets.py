"""`/datasets`: the list, one dataset's preview, and uploads from a browser."""

import asyncio

from fastapi import Response
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from spikepod_api.dashboard import form
from spikepod_api.dashboard.pages import Visitor, page_router
from spikepod_api.dashboard.suggestion import suggested_spec
from spikepod_api.dependencies import Name, Paging
from spikepod_api.receiving import receive_blob
from spikepod_api.routes.uploads import FileName, NewDataset, read_dataset
from spikepod_store.files import uploads

router = page_router()


@router.get("/datasets")
def datasets_page(visit: Visitor, window: Paging) -> Response:
    """By name."""
    page = uploads.list_datasets(visit.store, window)
    return visit.page("datasets.html", page=page, window=window)


@router.get("/datasets/{name}")
def dataset_page(name: Name, visit: Visitor) -> Response:
    """What the service found in it."""
    dataset = uploads.find_dataset(visit.store, name)
    return visit.page("dataset.html", dataset=dataset, reading=form.reading_texts(dataset.reading))


@router.post("/new/reading")
def check_reading(texts: dict[str, str], visit: Visitor) -> Response:
    """The inputs' texts, as the API takes them."""
    return visit.data(form.to_reading(texts))


@router.post("/new/dataset")
async def add_dataset(new: NewDataset, visit: Visitor) -> Response:
    """As in the API, but a user who gives up stops the reading, and is left with no dataset."""
    store, user, loop = visit.store, visit.user, asyncio.get_running_loop()

    async def require_sender() -> None:
        if await visit.request.is_disconnected():
            raise ClientDisconnect

    def watch() -> None:
        asyncio.run_coroutine_threadsafe(require_sender(), loop).result()

    findings = await run_in_threadpool(read_dataset, new, store, user, watch)
    await require_sender()
    named = (store, user, new.name, new.sha256)
    dataset = await run_in_threadpool(uploads.add_dataset, *named, *findings)
    texts, suggested = form.reading_texts(dataset.reading), form.flatten(suggested_spec(dataset))
    return visit.data(dataset.model_dump() | {"texts": texts, "suggested": suggested})


@router.put("/uploads")
async def upload(visit: Visitor, name: FileName = "") -> Response:
    """Store the body and give its digest, which a browser cannot compute of a large file."""
    return visit.data({"sha256": await receive_blob(visit.store, visit.user, visit.request, name)})
