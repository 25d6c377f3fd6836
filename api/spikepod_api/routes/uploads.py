"""`/blobs` and `/datasets`."""

import hashlib
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import fastapi
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field

from spikepod.display import printable, size_text
from spikepod.errors import (
    Conflict,
    InputError,
    NotFound,
    Problem,
    SpecError,
    TooLarge,
    Unavailable,
)
from spikepod.records import NAME_PATTERN, Dataset, Page
from spikepod.spec.data import Reading
from spikepod_api.dependencies import DIGEST_PATTERN, Caller, Name, Paging, TheStore
from spikepod_api.inspection import inspect_upload
from spikepod_api.problems import documented, problem
from spikepod_store.accounts.users import User
from spikepod_store.files import uploads
from spikepod_store.store import Store

router = APIRouter(tags=["data"])
Digest = Annotated[str, fastapi.Path(pattern=DIGEST_PATTERN)]
FileName = Annotated[str, Query(max_length=255, description="What messages call the file.")]
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class NewDataset(BaseModel):
    """A name for an upload."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    name: str = Field(pattern=NAME_PATTERN)
    sha256: str = Field(pattern=DIGEST_PATTERN)
    reading: Reading = Reading()
    """How to read it. The keys that are given become defaults for each spec that names it."""


@router.head("/blobs/{sha256}", response_class=Response, responses=documented(404))
def check_blob(sha256: Digest, store: TheStore) -> Response:
    """Whether this content has been uploaded. If not, `Upload-Limit` says how large it may be."""
    if uploads.has_blob(store, sha256):
        return Response()
    limit = {"Upload-Limit": f"max-size={store.settings.max_upload:d}"}
    return problem(404, "this content has not been uploaded", headers=limit)


@router.put(
    "/blobs/{sha256}",
    status_code=201,
    response_class=Response,
    responses=documented(404, 413),
    openapi_extra={"requestBody": {"content": _BYTES}},
)
async def upload_blob(
    sha256: Digest, store: TheStore, request: Request, name: FileName = ""
) -> None:
    """Store the body, which must have this digest. An upload that nothing uses goes after a day."""
    await receive_blob(store, request, name, sha256)


async def receive_blob(store: Store, request: Request, name: str, expected: str = "") -> str:
    """Store a request's body, and give its digest."""
    incoming = store.settings.home / "incoming"
    try:
        incoming.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=incoming) as folder:
            path = Path(folder, "body")
            sha256 = await _receive(request, path, store.settings.max_upload)
            if expected and sha256 != expected:
                raise SpecError(Problem("sha256", "is not the digest of the body that arrived"))
            label = printable(name).replace("\n", " ") or f"sha256:{sha256[:12]}"
            size, write = path.stat().st_size, partial(store.storage.put, file=path)
            await run_in_threadpool(uploads.add_blob, store, sha256, size, label, write)
            return sha256
    except OSError as error:
        raise Unavailable(f"the service cannot take the upload: {error.strerror}") from error


async def _receive(request: Request, path: Path, limit: int) -> str:
    refusal = TooLarge(f"an upload may be at most {size_text(limit)} (SPIKEPOD_MAX_UPLOAD)")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    digest = hashlib.sha256()
    with path.open("wb") as file:

        def keep(chunk: bytes) -> None:
            digest.update(chunk)
            file.write(chunk)

        async for chunk in request.stream():
            if file.tell() + len(chunk) > limit:
                raise refusal
            await run_in_threadpool(keep, chunk)
    return digest.hexdigest()


@router.post("/datasets", status_code=201, responses=documented(404, 409, 413, 415))
def add_dataset(new: NewDataset, store: TheStore, user: Caller) -> Dataset:
    """Read an upload through, and give it a name.

    One that cannot be read is refused and freed, unless another `reading` might mend that.
    """
    return uploads.add_dataset(store, user, new.name, new.sha256, *read_dataset(new, store, user))


def read_dataset(
    new: NewDataset, store: Store, user: User
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The report and the reading settings of a dataset that is to be added."""
    reading = _keys_set(new.reading)
    with suppress(NotFound):
        known = uploads.find_dataset(store, new.name)
        if known.sha256 != new.sha256:
            raise uploads.name_taken(new.name)
        reading = reading or known.reading
        if known.owner != user.name and known.reading not in ({}, reading):
            raise Conflict(
                f"{known.owner}'s dataset '{new.name}' holds this data, but reads it in another "
                "way: choose another name"
            )
    blob = uploads.find_blob(store, new.sha256)
    try:
        report = inspect_upload(store, blob, reading)
    except InputError as error:
        if not reading and not any(f"data.{key}" in str(error) for key in Reading.model_fields):
            uploads.drop_unused_blob(store, new.sha256)
        raise
    return report, reading


def _keys_set(reading: Reading) -> dict[str, Any]:
    return reading.model_dump(mode="json", exclude_unset=True, exclude_none=True)


def _own_dataset(name: Name, store: TheStore, user: Caller) -> Dataset:
    dataset = uploads.find_dataset(store, name)
    user.require_owner(dataset.owner, f"the dataset '{name}'")
    return dataset


@router.post("/datasets/{name}/reading", responses=documented(403, 404, 409, 413, 415))
def set_dataset_reading(
    reading: Reading, dataset: Annotated[Dataset, Depends(_own_dataset)], store: TheStore
) -> Dataset:
    """Read it through again in this way, which replaces the old. Earlier jobs keep their own."""
    keys = _keys_set(reading)
    report = inspect_upload(store, uploads.find_blob(store, dataset.sha256), keys)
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
