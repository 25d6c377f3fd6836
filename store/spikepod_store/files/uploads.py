"""Uploads, stored once per content, and the datasets that give some of them a name."""

import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, exists, select, update

from spikepod.errors import Conflict, InputError, NotFound
from spikepod.records import Dataset, Page
from spikepod_store.accounts import quotas
from spikepod_store.accounts.users import User
from spikepod_store.db.database import insert_new, now
from spikepod_store.db.paging import Window, each, read_page
from spikepod_store.db.tables import blob_claims, blobs, datasets, job_inputs
from spikepod_store.files import garbage
from spikepod_store.outages import DiskFull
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
    damaged: bool


def look_up_blob(store: Store, sha256: str) -> Blob | None:
    """The upload with that digest, if there is one."""
    with store.db.read() as connection:
        row = connection.execute(select(blobs).where(blobs.c.sha256 == sha256)).first()
    return Blob(row.sha256, row.key, row.size, row.label, bool(row.damaged)) if row else None


def find_blob(store: Store, sha256: str) -> Blob:
    """The upload with that digest."""
    if blob := look_up_blob(store, sha256):
        return blob
    raise _no_blob(sha256)


def _no_blob(sha256: str) -> NotFound:
    return NotFound(f"nothing with the digest {sha256} has been uploaded")


def add_blob(
    store: Store,
    sha256: str,
    size: int,
    label: str,
    write: Callable[[str], None],
    *,
    sender: User | None = None,
    replacing: Blob | None = None,
) -> None:
    """Store content whose digest has been checked: `write` puts it at the key that it is given.

    It is kept for its `sender`, and takes the place of a damaged copy that it is `replacing`.
    """
    prefix = f"blobs/{uuid.uuid4().hex}"
    key = f"{prefix}/{sha256}"
    values = {"sha256": sha256, "key": key, "size": size, "label": label, "created_at": now()}
    write(key)
    try:
        with store.db.write() as connection:
            statement = insert_new(connection, blobs).values(values)
            if not connection.scalar(statement.returning(blobs.c.sha256)):
                mend = update(blobs).where(blobs.c.key == (replacing.key if replacing else key))
                mended = connection.execute(mend.values(key=key, damaged=False)).rowcount
                garbage.discard(connection, _folder(replacing.key if replacing and mended else key))
            if sender:
                _claim(connection, sender, sha256)
                if not replacing:
                    quotas.check_storage(connection, store.settings, sender.name)
    except (InputError, DiskFull):  # after any other error, it may have been committed
        store.storage.delete(prefix)
        raise
    garbage.collect(store)


def _folder(key: str) -> str:
    return key.rpartition("/")[0]


def claim_blob(store: Store, user: User, sha256: str) -> None:
    """Keep an upload until this user makes a job or a dataset of it, or for a day."""
    with store.db.write() as connection:
        _claim(connection, user, sha256)


def _claim(connection: Connection, user: User, sha256: str) -> None:
    use_blobs(connection, user, [sha256])
    claim = {"sha256": sha256, "owner": user.name, "created_at": now()}
    connection.execute(insert_new(connection, blob_claims).values(claim))


def use_blobs(connection: Connection, user: User, digests: Iterable[str]) -> None:
    """Keep uploads until this transaction ends. What it adds takes over the user's claims."""
    for sha256 in sorted(digests):
        query = select(blobs.c.sha256).where(blobs.c.sha256 == sha256)
        if connection.scalar(query.with_for_update(read=True)) is None:
            raise _no_blob(sha256)
        _unclaim(connection, user, sha256)


def _unclaim(connection: Connection, user: User, sha256: str) -> bool:
    theirs = (blob_claims.c.sha256 == sha256) & (blob_claims.c.owner == user.name)
    return bool(connection.execute(delete(blob_claims).where(theirs)).rowcount)


def give_up_blob(store: Store, user: User, sha256: str) -> None:
    """Withdraw a user's claim on an upload, which goes if nobody else has a use for it."""
    with store.db.write() as connection:
        if _unclaim(connection, user, sha256):
            free_blobs(connection, blobs.c.sha256 == sha256)
    garbage.collect(store)


def free_blobs(connection: Connection, which: ColumnElement[bool]) -> None:
    """Discard the uploads among `which` that no job or dataset uses, and nobody claims."""
    users = (job_inputs, datasets, blob_claims)
    unused = [~exists().where(table.c.sha256 == blobs.c.sha256) for table in users]
    # Lock first and test again: a submission may have taken one up since the query began.
    query = select(blobs.c.sha256).where(which, *unused).limit(1000)
    if locked := connection.scalars(query.with_for_update(skip_locked=True)).all():
        statement = delete(blobs).where(blobs.c.sha256.in_(locked), *unused)
        keys = connection.scalars(statement.returning(blobs.c.key)).all()
        garbage.discard(connection, *map(_folder, keys))


def free_abandoned_blobs(store: Store) -> None:
    """Discard uploads that were never used."""
    long_ago = now() - KEEP_UNUSED_SECONDS
    with store.db.write(urgent=True) as connection:
        connection.execute(delete(blob_claims).where(blob_claims.c.created_at < long_ago))
        free_blobs(connection, blobs.c.created_at < long_ago)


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
        use_blobs(connection, user, [sha256])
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
    with store.db.write(urgent=True) as connection:
        connection.execute(
            delete(datasets).where(datasets.c.name == name, datasets.c.owner == dataset.owner)
        )
        its_own = blobs.c.sha256 == dataset.sha256
        connection.execute(update(blobs).where(its_own).values(unnamed_at=now()))
        free_blobs(connection, its_own)
    garbage.collect(store)
