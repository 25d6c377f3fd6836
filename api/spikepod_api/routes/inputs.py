"""`/jobs/{id}/inputs`: the uploads that a job reads."""

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from spikepod.records import Artifact, Page
from spikepod_api.dependencies import Id, TheStore
from spikepod_api.problems import documented
from spikepod_api.routes.history import A_FILE, file_response
from spikepod_store.queue import inputs

router = APIRouter(prefix="/jobs/{id}/inputs", tags=["jobs"], responses=documented(404))


@router.get("")
def list_inputs(id: Id, store: TheStore) -> Page[Artifact]:
    """The data and the starting weights, which the job's spec names by their SHA-256."""
    return Page(items=inputs.list_inputs(store, id), next=None)


@router.get("/{name}", response_class=StreamingResponse, responses=A_FILE)
def download_input(id: Id, name: str, store: TheStore) -> StreamingResponse:
    """One of them, as it was uploaded. Its `ETag` is its SHA-256."""
    return file_response(*inputs.open_input(store, id, name))
