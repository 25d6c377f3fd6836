"""Brings a database to this release's tables, however many processes start at once."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from spikepod.errors import InputError, SpikepodError
from spikepod_store.db.database import Database

_ADVISORY_LOCK = int.from_bytes(b"spikepod")


def alembic_config(connection: Connection) -> Config:
    """What Alembic's commands need to act on that connection."""
    config = Config(attributes={"connection": connection})
    folder = Path(str(files("spikepod_migrations") / "env.py")).parent
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config


def prepare_schema(db: Database, *, migrate: bool) -> None:
    """Make the tables of an empty database, and with `migrate` upgrade older ones."""
    with _alone(db) as connection:
        config = alembic_config(connection)
        known = [step.revision for step in ScriptDirectory.from_config(config).walk_revisions()]
        current = MigrationContext.configure(connection).get_current_revision()
        if current == known[0]:
            return
        if current and current not in known:
            raise SpikepodError("the database is from a newer spikepod: upgrade this one")
        if current and not migrate:
            raise SpikepodError(
                "the database is from an older spikepod: run `spikepod serve` first"
            )
        command.upgrade(config, "head")


@contextmanager
def _alone(db: Database) -> Iterator[Connection]:
    if not db.embedded:
        with db.write() as connection:
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            yield connection
        return
    path = Path(f"{db.engine.url.database}.lock")
    try:
        lock = path.open("a")
    except OSError as error:
        raise InputError(f"cannot keep a database in {path.parent}: {error.strerror}") from None
    with lock:
        # Two processes that switch to WAL together fail, whatever their busy timeout.
        fcntl.flock(lock, fcntl.LOCK_EX)
        with db.read() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with db.write() as connection:
            yield connection
