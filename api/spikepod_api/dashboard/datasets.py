"""`/datasets`: the list, one dataset's preview, and uploads from a browser."""

from fastapi import Response

from spikepod_api.dashboard.pages import Visitor, page_router
from spikepod_api.dependencies import Name, Paging
from spikepod_api.routes.uploads import FileName, receive_blob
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
    return visit.page("dataset.html", dataset=uploads.find_dataset(visit.store, name))


@router.put("/uploads")
async def upload(visit: Visitor, name: FileName = "") -> Response:
    """Store the body and give its digest, which a browser cannot compute of a large file."""
    return visit.data({"sha256": await receive_blob(visit.store, visit.request, name)})
