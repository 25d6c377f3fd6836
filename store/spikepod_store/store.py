"""The three servers behind the service, as one object."""

from typing import Self

from spikepod.errors import InputError
from spikepod_store.db.database import Database
from spikepod_store.db.schema import prepare_schema
from spikepod_store.files.storage import Storage
from spikepod_store.outages import at_start_up
from spikepod_store.queue.wakeups import Waker
from spikepod_store.settings import Settings


class Store:
    """Connections to the database, the storage and the broker. Threads may share it.

    An empty database gets its tables; one from an older release is migrated only with `migrate`.
    """

    def __init__(self, settings: Settings, *, migrate: bool = False) -> None:
        try:
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot use {settings.home} as SPIKEPOD_HOME: {error.strerror}"
            ) from None
        self.settings = settings
        self.db = Database(settings)
        self.db.make_room()
        self.storage = Storage(settings)
        at_start_up(lambda: prepare_schema(self.db, migrate=migrate))
        self.waker = Waker(settings, self.db)

    def close(self) -> None:
        """Send any wake-up that is due, and disconnect."""
        self.waker.close()
        self.db.engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
