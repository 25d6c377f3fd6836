"""Uploads, stored once per content, and the datasets that give some of them a name."""

import os
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, exists, select, update

from spikepod.errors import Conflict, NotFound
from spikepod.records import Dataset, Page
from spikepod_store.accounts.users import User
from spikepod_store.db.database import insert_new, now
from spikepod_store.db.paging import Window, each, read_page
from spikepod_store.db.tables import blobs, datasets, job_inputs
from spikepod_store.files import garbage
from spikepod_store.store import Store

KEEP_UNUSED_SECONDS = 24 * 3600
_DATASETS = select(datasets, blobs.c.size).join(blobs)


@dataclass(frozen=True)
class Blob:
    """An upload. Its key is new each time, so deleting an old copy cannot hit a fresh one."""

    sha256: str
    key: str
    size: int
    label: str


def find_blob(store: Store, sha256: str) -> Blob:
    """The upload with that digest."""
    with store.db.read() as connection:
        row = connection.execute(select(blobs).where(blobs.c.sha256 == sha256)).first()
    if row is None:
        raise _no_blob(sha256)
    return Blob(row.sha256, row.key, row.size, row.label)


def has_blob(store: Store, sha256: str) -> bool:
    """Whether that content is already stored."""
    with store.db.read() as connection:
        return bool(connection.scalar(select(exists().where(blobs.c.sha256 == sha256))))


def _no_blob(sha256: str) -> NotFound:
    return NotFound(f"nothing with the digest {sha256} has been uploaded")


def add_blob(
    store: Store, sha256: str, size: int, label: str, write: Callable[[str], None]
) -> None:
    """Store content whose digest has been checked: `write` puts it at the key that it is given."""
    prefix = f"blobs/{uuid.uuid4().hex}"
    values = {"sha256": sha256, "key": f"{prefix}/{sha256}", "size": size, "label": label}
    write(f"{prefix}/{sha256}")
    with store.db.write() as connection:
        statement = insert_new(connection, blobs).values(**values, created_at=now())
        if connection.scalar(statement.returning(blobs.c.sha256)):
            return
        garbage.discard(connection, prefix)
    garbage.collect(store)


def local_copy(store: Store, blob: Blob) -> Path:
    """A file on this machine with the upload's content, to be read and not changed."""
    if store.storage.folder is not None:
        return store.storage.folder / blob.key
    path = store.settings.home / "inputs" / blob.sha256 / blob.sha256
    path.parent.mkdir(parents=True, exist_ok=True)
    os.utime(path.parent)  # marks it as in use; the file's own time keys the data cache
    if not path.exists():
        store.storage.fetch(blob.key, blob.sha256, path)
    return path


def hold_blobs(connection: Connection, digests: Iterable[str]) -> None:
    """Keep uploads from being freed until this transaction ends."""
    for sha256 in sorted(digests):
        query = select(blobs.c.sha256).where(blobs.c.sha256 == sha256)
        if connection.scalar(query.with_for_update(read=True)) is None:
            raise _no_blob(sha256)


def free_blobs(connection: Connection, which: ColumnElement[bool]) -> None:
    """Discard the uploads among `which` that no job or dataset uses."""
    unused = (
        ~exists().where(job_inputs.c.sha256 == blobs.c.sha256),
        ~exists().where(datasets.c.sha256 == blobs.c.sha256),
    )
    # Lock first and test again: a submission may have taken one up since the query began.
    query = select(blobs.c.sha256).where(which, *unused).limit(1000)
    if locked := connection.scalars(query.with_for_update(skip_locked=True)).all():
        statement = delete(blobs).where(blobs.c.sha256.in_(locked), *unused)
        for key in connection.scalars(statement.returning(blobs.c.key)).all():
            garbage.discard(connection, key.rpartition("/")[0])


def free_abandoned_blobs(store: Store) -> None:
    """Discard uploads that were never used."""
    with store.db.write() as connection:
        free_blobs(connection, blobs.c.created_at < now() - KEEP_UNUSED_SECONDS)


def find_dataset(store: Store, name: str) -> Dataset:
    """The dataset of that name."""
    with store.db.read() as connection:
        row = connection.execute(_DATASETS.where(datasets.c.name == name)).mappings().first()
    if row is None:
        raise NotFound(f"there is no dataset '{name}': `spikepod data list` shows them")
    return Dataset.model_validate(row)


def list_datasets(store: Store, window: Window) -> Page[Dataset]:
    """Every dataset, by name."""
    with store.db.read() as connection:
        convert = each(Dataset.model_validate)
        return read_page(connection, _DATASETS, datasets.c.name, window, convert)


def add_dataset(
    store: Store,
    user: User,
    name: str,
    sha256: str,
    report: dict[str, Any],
    reading: dict[str, Any] | None = None,
) -> Dataset:
    """Name an upload. Naming the same content again is harmless; other content is refused."""
    values = {"name": name, "sha256": sha256, "owner": user.name, "created_at": now()}
    findings = {"report": report, "reading": reading or {}}
    same = (datasets.c.name == name) & (datasets.c.sha256 == sha256)
    with store.db.write() as connection:
        hold_blobs(connection, [sha256])
        connection.execute(insert_new(connection, datasets).values(values | findings))
        connection.execute(
            update(datasets).where(same, datasets.c.owner == user.name).values(findings)
        )
        row = connection.execute(_DATASETS.where(same)).mappings().first()
    if row is None:
        raise name_taken(name)
    return Dataset.model_validate(row)


def set_reading(
    store: Store, dataset: Dataset, report: dict[str, Any], reading: dict[str, Any]
) -> Dataset:
    """Replace how a dataset is read, and the report that follows from that."""
    same = (datasets.c[key] == getattr(dataset, key) for key in ("name", "sha256", "owner"))
    statement = update(datasets).where(*same).values(report=report, reading=reading)
    with store.db.write() as connection:
        if not connection.execute(statement).rowcount:
            raise Conflict(f"the dataset '{dataset.name}' was removed while it was being read")
    return dataset.model_copy(update={"report": report, "reading": reading})


def name_taken(name: str) -> Conflict:
    """The error for a second dataset of one name."""
    return Conflict(f"the dataset '{name}' holds other data: remove it, or choose another name")


def remove_dataset(store: Store, user: User, name: str) -> None:
    """Drop the name. The content goes too, once no job uses it."""
    dataset = find_dataset(store, name)
    user.require_owner(dataset.owner, f"the dataset '{name}'")
    with store.db.write() as connection:
        connection.execute(
            delete(datasets).where(datasets.c.name == name, datasets.c.owner == dataset.owner)
        )
        free_blobs(connection, blobs.c.sha256 == dataset.sha256)
    garbage.collect(store)


def drop_unused_blob(store: Store, sha256: str) -> None:
    """Free an upload that turned out to be of no use."""
    with store.db.write() as connection:
        free_blobs(connection, blobs.c.sha256 == sha256)
    garbage.collect(store)
