"""Tells workers through Celery to look at the database. A lost or doubled message harms nothing."""

import hashlib
import logging
import threading
from typing import Any

from celery import Celery
from sqlalchemy import or_, select

from spikepod.errors import InputError, Unavailable
from spikepod.records import State
from spikepod_store.db.database import Database, now
from spikepod_store.db.tables import jobs, workers
from spikepod_store.settings import Settings

TASK = "spikepod.wake"
log = logging.getLogger("spikepod.wakeups")


def queue_of(partition: str) -> str:
    """A partition's own queue. On a shared one, the wrong worker would take the message."""
    return f"wake.{hashlib.sha256(partition.encode()).hexdigest()[:16]}"


def celery_app(settings: Settings, *, consumer: bool) -> Celery:
    """A consumer waits out any outage of the broker; a publisher gives up at once."""
    app = Celery("spikepod", set_as_current=False)
    app.conf.update(
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        **_broker(settings, consumer),
    )
    return app


def _broker(settings: Settings, consumer: bool) -> dict[str, Any]:
    options: dict[str, Any]
    if settings.broker_url is None:
        folder = settings.home / "queue"
        folder.mkdir(exist_ok=True)
        options = dict.fromkeys(
            ("data_folder_in", "data_folder_out", "control_folder"), str(folder)
        )
        return {
            "broker_url": "filesystem://localhost//",
            "broker_transport": "spikepod_store.queue.file_transport:Transport",
            "broker_transport_options": {**options, "polling_interval": 0.05},
        }
    if not settings.broker_url.startswith(("redis://", "rediss://")):
        raise InputError("SPIKEPOD_BROKER_URL should be redis://:password@host:6379/0")
    if consumer:
        options = {"socket_timeout": 5, "socket_connect_timeout": 2}
    else:
        options = {"socket_timeout": 0.5, "socket_connect_timeout": 0.5, "max_retries": 0}
    return {"broker_url": settings.broker_url, "broker_transport_options": options}


class Waker:
    """Sends from a thread of its own, so that a slow broker delays no request."""

    def __init__(self, settings: Settings, db: Database) -> None:
        self._app, self._db = celery_app(settings, consumer=False), db
        self._due, self._closing = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name="waker", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        """Call after a commit that gives a worker something to do. A burst is sent as one."""
        self._due.set()

    def send(self, partition: str) -> None:
        """Wake one worker now."""
        self._app.send_task(TASK, queue=queue_of(partition))

    def check(self) -> None:
        """Raise `Unavailable` unless the broker answers."""
        try:
            with self._app.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
        except Exception as error:
            raise Unavailable(f"the broker is unavailable: {error}") from error

    def close(self) -> None:
        """Send once more, and stop."""
        self._closing = True
        self._due.set()
        self._thread.join(5)
        self._app.close()

    def _run(self) -> None:
        closing = False
        while not closing:
            self._due.wait()
            self._due.clear()
            closing = self._closing
            try:
                for partition in self._sleepers():
                    self.send(partition)
            except Exception as error:  # of the broker's client, which has no common base
                log.warning("could not wake the workers, which will poll instead: %s", error)

    def _sleepers(self) -> list[str]:
        """Live workers that are idle, or whose job has been asked to stop."""
        on_job = (jobs.c.worker == workers.c.name) & (jobs.c.state == State.RUNNING)
        query = (
            select(workers.c.name)
            .outerjoin(jobs, on_job)
            .where(workers.c.alive_until > now())
            .where(or_(jobs.c.id.is_(None), jobs.c.stop_request.is_not(None)))
        )
        with self._db.read() as connection:
            return list(connection.scalars(query))
