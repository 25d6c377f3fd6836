"""Reads what a job was given: the uploads that its spec pins."""

import re
from collections.abc import Iterator

from spikepod.errors import NotFound
from spikepod.records import Artifact
from spikepod.spec.job import INPUT_KEYS
from spikepod_store.files import integrity, uploads
from spikepod_store.files.storage import Damaged
from spikepod_store.queue import jobs
from spikepod_store.store import Store


def list_inputs(store: Store, job_id: int) -> list[Artifact]:
    """Each upload once, named after its key in the spec and its file, as `source-digits.zip`."""
    spec = jobs.get(store, job_id).spec
    found: dict[str, Artifact] = {}
    for section, key in INPUT_KEYS:
        scheme, _, sha256 = str(spec[section].get(key)).partition(":")
        if scheme == "sha256" and sha256 not in found:
            blob = uploads.find_blob(store, sha256)
            name = f"{key}-{re.sub(r'[^A-Za-z0-9._-]+', '-', blob.label)[-100:]}"
            found[sha256] = Artifact(name=name, size=blob.size, sha256=sha256)
    return list(found.values())


def open_input(store: Store, job_id: int, name: str) -> tuple[Artifact, Iterator[bytes]]:
    """An upload and its content. The name is only looked up, and never becomes part of a path."""
    for file in list_inputs(store, job_id):
        if file.name == name:
            blob = uploads.find_blob(store, file.sha256)
            try:
                return file, store.storage.open(blob.key, blob.sha256, blob.size)
            except Damaged as error:
                raise integrity.lost(blob, error.how) from None
    raise NotFound(f"job {job_id} has no input {name!r}")
