"""`/blobs` and `/datasets`."""

from collections.abc import Callable
from typing import Annotated, Any

import fastapi
from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from spikepod.errors import Conflict, InputError, NotFound
from spikepod.records import NAME_PATTERN, Dataset, Page
from spikepod.spec.data import Reading
from spikepod_api.dependencies import DIGEST_PATTERN, Caller, Name, Paging, TheStore
from spikepod_api.inspection import inspect_upload
from spikepod_api.problems import documented, problem
from spikepod_api.receiving import receive_blob, upload_limit
from spikepod_store.accounts.users import User
from spikepod_store.files import integrity, uploads
from spikepod_store.store import Store

router = APIRouter(tags=["data"])
Digest = Annotated[str, fastapi.Path(pattern=DIGEST_PATTERN)]
FileName = Annotated[str, Query(max_length=255, description="What messages call the file.")]
BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class NewDataset(BaseModel):
    """A name for an upload."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    name: str = Field(pattern=NAME_PATTERN)
    sha256: str = Field(pattern=DIGEST_PATTERN)
    reading: Reading = Reading()
    """How to read it. The keys that are given become defaults for each spec that names it."""


@router.head("/blobs/{sha256}", response_class=Response, responses=documented(404))
def check_blob(sha256: Digest, store: TheStore, user: Caller) -> Response:
    """Whether a sound copy is stored. If not, `Upload-Limit` says how large it may be."""
    blob = uploads.look_up_blob(store, sha256)
    if blob and integrity.is_sound(store, blob):
        return Response()
    limit = upload_limit(store, user, mending=blob is not None)
    headers = {"Upload-Limit": f"max-size={limit.size}", "Upload-Limit-Reason": limit.reason}
    return problem(404, "this content has not been uploaded", headers=headers)


@router.put(
    "/blobs/{sha256}",
    status_code=201,
    response_class=Response,
    responses=documented(404, 413),
    openapi_extra={"requestBody": {"content": BYTES}},
)
async def upload_blob(
    sha256: Digest, store: TheStore, user: Caller, request: Request, name: FileName = ""
) -> None:
    """Store the body, which must have this digest. An upload that nothing uses goes after a day."""
    await receive_blob(store, user, request, name, sha256)


@router.post("/datasets", status_code=201, responses=documented(404, 409, 413, 415))
def add_dataset(new: NewDataset, store: TheStore, user: Caller) -> Dataset:
    """Read an upload through, and give it a name.

    If that is refused, the upload goes: unless someone else has a use for it, or another `reading`
    might mend that.
    """
    return uploads.add_dataset(store, user, new.name, new.sha256, *read_dataset(new, store, user))


def read_dataset(
    new: NewDataset, store: Store, user: User, watch: Callable[[], None] = lambda: None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The report and the reading settings of a dataset that is to be added."""
    reading = {}
    try:
        reading = _reading_for(new, store, user)
        uploads.claim_blob(store, user, new.sha256)
        blob = uploads.find_blob(store, new.sha256)
        return inspect_upload(store, user, blob, reading, watch), reading
    except InputError as error:
        if not reading and not any(f"data.{key}" in str(error) for key in Reading.model_fields):
            uploads.give_up_blob(store, user, new.sha256)
        raise


def _reading_for(new: NewDataset, store: Store, user: User) -> dict[str, Any]:
    """A dataset that is added again, as to mend it, keeps its reading unless given another."""
    reading = _keys_set(new.reading)
    try:
        known = uploads.find_dataset(store, new.name)
    except NotFound:
        return reading
    if known.sha256 != new.sha256:
        raise uploads.name_taken(new.name)
    if known.owner != user.name and reading and known.reading not in ({}, reading):
        raise Conflict(
            f"{known.owner}'s dataset '{new.name}' holds this data, but reads it in another way: "
            "choose another name"
        )
    return reading or known.reading


def _keys_set(reading: Reading) -> dict[str, Any]:
    return reading.model_dump(mode="json", exclude_unset=True, exclude_none=True)


def _own_dataset(name: Name, store: TheStore, user: Caller) -> Dataset:
    dataset = uploads.find_dataset(store, name)
    user.require_owner(dataset.owner, f"the dataset '{name}'")
    return dataset


@router.post("/datasets/{name}/reading", responses=documented(403, 404, 409, 413, 415))
def set_dataset_reading(
    reading: Reading,
    dataset: Annotated[Dataset, Depends(_own_dataset)],
    store: TheStore,
    user: Caller,
) -> Dataset:
    """Read it through again in this way, which replaces the old. Earlier jobs keep their own."""
    keys = _keys_set(reading)
    report = inspect_upload(store, user, uploads.find_blob(store, dataset.sha256), keys)
    return uploads.set_reading(store, dataset, report, keys)


@router.get("/datasets")
def list_datasets(store: TheStore, window: Paging) -> Page[Dataset]:
    """Everyone's datasets, by name."""
    return uploads.list_datasets(store, window)


@router.get("/datasets/{name}", responses=documented(404))
def get_dataset(name: Name, store: TheStore) -> Dataset:
    """One dataset."""
    return uploads.find_dataset(store, name)


@router.delete("/datasets/{name}", status_code=204, responses=documented(403, 404))
def remove_dataset(name: Name, store: TheStore, user: Caller) -> None:
    """Drop the name. Jobs that were submitted with it keep their data."""
    uploads.remove_dataset(store, user, name)
