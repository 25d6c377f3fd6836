"""Runs the API, and beside it the local workers."""

import errno
import fcntl
import os
import resource
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TextIO

import uvicorn
from pydantic import SecretStr

from spikepod.errors import InputError, SpikepodError
from spikepod.home import TOKEN_FILE, URL_FILE
from spikepod_api import pacing
from spikepod_api.app import create_app
from spikepod_api.timeouts import impatient_protocol
from spikepod_engine.data.cache import inventory
from spikepod_store import upkeep
from spikepod_store.accounts import users
from spikepod_store.db.paging import Window
from spikepod_store.local_workers import local_workers
from spikepod_store.queue.partitions import list_workers
from spikepod_store.settings import Settings
from spikepod_store.store import Store

_DESCRIPTORS = 2**16


@dataclass(frozen=True)
class Service:
    """A service that is up."""

    url: str
    token: str
    _store: Store
    _ended: threading.Event

    @property
    def sign_in_link(self) -> str:
        """Opens the dashboard as the admin."""
        return f"{self.url}/?token={self.token}"

    def await_worker(self, seconds: float = 120) -> None:
        """Wait until some worker has passed its check."""
        deadline = time.monotonic() + seconds
        while all(w.status == "offline" for w in list_workers(self._store, Window()).items):
            if time.monotonic() > deadline:
                raise SpikepodError("the local worker did not start: see the log above")
            time.sleep(0.05)

    def wait(self) -> None:
        """Serve until Ctrl-C or SIGTERM."""
        with suppress(KeyboardInterrupt):
            self._ended.wait()
            raise SpikepodError("the API has stopped: see the log above")


def listen(host: str, port: int) -> socket.socket:
    """Take the port first, so that a second service fails before it has changed anything."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise InputError(
                f"port {port} is in use, perhaps by another `spikepod serve`: stop that, or choose "
                "another with --port"
            ) from None
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InputError(f"cannot listen on {host} port {port}: {reason}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


@contextmanager
def serving(
    settings: Settings, listener: socket.socket, *, workers: int, quiet: bool = False
) -> Iterator[Service]:
    """Serve until the block ends. SIGTERM acts as Ctrl-C does; a job is then handed back."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with listener, Store(settings, migrate=True) as store, ExitStack() as stack:
        settings.admin_token = settings.admin_token or _kept_token(settings)
        ended = stack.enter_context(_http_server(store, listener))
        pacing.tune_interpreter()
        stack.enter_context(upkeep.running(store, inventory))
        stack.enter_context(local_workers(workers, ["--quiet"] * quiet))
        url = _url_of(listener)
        _announce(stack.enter_context((settings.home / URL_FILE).open("a")), url)
        yield Service(url, settings.admin_token.get_secret_value(), store, ended)


def _announce(file: TextIO, url: str) -> None:
    """Tell local clients where we are, unless a service that still runs has told them of itself."""
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        file.truncate(0)
        print(url, file=file, flush=True)


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _kept_token(settings: Settings) -> SecretStr:
    """The admin token in the home folder, which only its owner can read. Made on first use."""
    path = settings.home / TOKEN_FILE
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        os.fchmod(file.fileno(), 0o600)
        if not (token := file.read().strip()):
            file.write(token := users.new_secret())
    return SecretStr(token)


def _allow_many_sockets() -> None:
    """A process usually starts with leave for only 1,024 descriptors, and may ask for more."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


@contextmanager
def _http_server(store: Store, listener: socket.socket) -> Iterator[threading.Event]:
    app = create_app(store)
    _allow_many_sockets()
    http = impatient_protocol(store.settings.client_timeout_seconds)
    config = uvicorn.Config(
        app, http=http, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=5
    )
    server, ended = uvicorn.Server(config), threading.Event()

    def run() -> None:
        try:
            server.run([listener])
        finally:
            ended.set()

    threading.Thread(target=run, name="http", daemon=True).start()
    while not server.started:
        if ended.wait(0.01):
            raise SpikepodError("the API could not start: see the log above")
    try:
        yield ended
    finally:
        app.state.hub.close()
        server.should_exit = True
        ended.wait()
