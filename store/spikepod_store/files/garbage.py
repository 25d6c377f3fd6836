"""Frees storage. The database notes what to delete first, so a crash or an outage leaks nothing."""

import logging

from sqlalchemy import Connection, delete, select

from spikepod.errors import Unavailable
from spikepod_store.db.database import insert_new
from spikepod_store.db.tables import garbage
from spikepod_store.store import Store

log = logging.getLogger("spikepod.storage")


def discard(connection: Connection, prefix: str) -> None:
    """Note that nothing refers to the files below `prefix` any more."""
    connection.execute(insert_new(connection, garbage).values(prefix=prefix))


def collect(store: Store) -> None:
    """Delete what has been discarded. What cannot be deleted now stays noted."""
    try:
        with store.db.read() as connection:
            prefixes = connection.scalars(select(garbage.c.prefix).limit(100)).all()
        for prefix in prefixes:
            store.storage.delete(prefix)
            with store.db.write() as connection:
                connection.execute(delete(garbage).where(garbage.c.prefix == prefix))
    except Unavailable as error:
        log.warning("files are left to delete later: %s", error)
