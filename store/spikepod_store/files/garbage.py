"""Frees storage. The database notes what to delete first, so a crash or an outage leaks nothing."""

import logging

from sqlalchemy import Connection, delete, select

from spikepod.errors import Unavailable
from spikepod_store.db.database import insert_new
from spikepod_store.db.tables import garbage
from spikepod_store.store import Store

log = logging.getLogger("spikepod.storage")


def discard(connection: Connection, *prefixes: str) -> None:
    """Note that nothing refers to the files below these prefixes any more."""
    if prefixes:
        connection.execute(insert_new(connection, garbage), [{"prefix": p} for p in prefixes])


def collect(store: Store, limit: int = 100) -> None:
    """Delete what has been discarded. What cannot be deleted now stays noted."""
    try:
        with store.db.read() as connection:
            prefixes = connection.scalars(select(garbage.c.prefix).limit(limit)).all()
        for prefix in prefixes:
            store.storage.delete(prefix)
        if prefixes:
            with store.db.write() as connection:
                connection.execute(delete(garbage).where(garbage.c.prefix.in_(prefixes)))
    except Unavailable as error:
        log.warning("files are left to delete later: %s", error)
