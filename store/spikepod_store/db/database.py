"""Transactions that behave alike on SQLite and PostgreSQL, and the database's clock."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Double, Engine, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from spikepod.errors import InputError, Unavailable
from spikepod_store.db.ballast import Ballast
from spikepod_store.outages import outage
from spikepod_store.settings import Settings

_BUSY_SECONDS = 30
_AFTERWARDS = "afterwards"
_POOL = {"pool_size": 10, "max_overflow": 10, "pool_timeout": _BUSY_SECONDS}
_OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)


class now(FunctionElement[float]):
    """Seconds since 1970 by the database's clock, the only one that leases trust."""

    type = Double()
    inherit_cache = True


@compiles(now, "sqlite")
def _now_on_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(now, "postgresql")
def _now_on_postgresql(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


class Database:
    """Hands out connections. A database that cannot be used raises `Unavailable`."""

    def __init__(self, settings: Settings) -> None:
        url = _parse_url(settings)
        self.embedded = url.get_backend_name() == "sqlite"
        self.engine = _sqlite(url) if self.embedded else _postgresql(url, settings.lease_seconds)
        self.ballast = Ballast(Path(str(url.database))) if self.embedded else None
        self._writers = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection for queries. Each statement sees what is committed when it starts."""
        with _reporting_outages(), self.engine.connect() as connection:
            yield connection.execution_options(isolation_level="AUTOCOMMIT")

    @contextmanager
    def write(self, *, urgent: bool = False) -> Iterator[Connection]:
        """A transaction, committed at the end of the block. Keep it short.

        One that ends a job or frees storage is `urgent`: it must succeed even on a full disk.
        """
        if urgent:
            self.make_room()
        with self._turn(), _reporting_outages(), self.engine.begin() as connection:
            if self.embedded:
                # A transaction that starts by reading could not wait for the write lock later.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            afterwards = connection.info[_AFTERWARDS] = []
            yield connection
        for call in afterwards:
            call()

    def make_room(self) -> None:
        """Let the next few writes succeed on a full disk."""
        if self.ballast:
            self.ballast.give_way()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """SQLite's own lock is unfair, so this process's writers queue here first."""
        if not self.embedded:
            yield
            return
        if not self._writers.acquire(timeout=_BUSY_SECONDS):
            raise _unavailable("database is locked")
        try:
            yield
        finally:
            self._writers.release()

    def check(self) -> None:
        """Raise `Unavailable` unless the database answers, and no frozen writer holds it."""
        with self.write() if self.embedded else self.read() as connection:
            connection.exec_driver_sql("SELECT 1")


def after_commit(connection: Connection, call: Callable[[], None]) -> None:
    """Do something once the transaction has been committed, and holds up nobody."""
    connection.info[_AFTERWARDS].append(call)


def insert_new(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that leaves out rows whose key is already there."""
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table).on_conflict_do_nothing()
    return postgresql.insert(table).on_conflict_do_nothing()


@contextmanager
def _reporting_outages() -> Iterator[None]:
    try:
        yield
    except exc.DatabaseError as error:
        # A bare DatabaseError is SQLite's word for a damaged file.
        if not isinstance(error, _OUTAGES) and type(error) is not exc.DatabaseError:
            raise
        raise _unavailable(error.orig) from error
    except _OUTAGES as error:
        raise _unavailable(error) from error


def _unavailable(cause: object) -> Unavailable:
    reason = str(cause).strip().partition("\n")[0]
    return outage(f"the database is unavailable: {reason}")


def _parse_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.home / "spikepod.db"))
    try:
        url = make_url(settings.database_url)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise InputError(
        "SPIKEPOD_DATABASE_URL should be postgresql://user:password@host/name or sqlite:////path"
    )


def _sqlite(url: URL) -> Engine:
    engine = create_engine(url, connect_args={"timeout": _BUSY_SECONDS}, **_POOL)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA synchronous = FULL")  # a power cut must not undo an attempt

    return engine


def _postgresql(url: URL, lease_seconds: float) -> Engine:
    # A vanished server is noticed in about 20 s, not after the system's default of hours.
    timeouts = {
        "connect_timeout": 5,
        "keepalives_idle": 10,
        "keepalives_interval": 3,
        "keepalives_count": 3,
        "tcp_user_timeout": 20_000,
    }
    try:
        engine = create_engine(
            url,
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            connect_args={key: value for key, value in timeouts.items() if key not in url.query},
            **_POOL,
        )
    except ImportError:
        raise InputError("PostgreSQL needs spikepod's `postgres` extra: install it") from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # A process that freezes inside a transaction must not hold its row past its lease.
        connection.execute(f"SET idle_in_transaction_session_timeout = {lease_seconds * 1000:.0f}")
        # A prepared statement's generic plan cannot know that few jobs are running.
        connection.execute("SET plan_cache_mode = force_custom_plan")
        connection.commit()

    return engine
