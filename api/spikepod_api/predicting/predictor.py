"""The API's side of one predicting child: starts it, asks it, and ends it."""

import asyncio
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from spikepod.display import size_text
from spikepod.errors import InputError, SpikepodError, TooLarge, Unavailable
from spikepod.records import Artifact
from spikepod_api.predicting import messages
from spikepod_api.predicting.messages import ADVICE, Question, Reply
from spikepod_api.receiving import incoming_folder
from spikepod_store import space
from spikepod_store.files.storage import Damaged
from spikepod_store.isolation import FROM_OUTSIDE, child_process, describe_exit
from spikepod_store.store import Store

_ERRORS = {"input": InputError, "limit": TooLarge, "service": Unavailable}


class Predictor:
    """Its child starts on demand, and keeps the last model. It takes one question at a time."""

    def __init__(self, store: Store, core: int) -> None:
        self.user: str | None = None  # who asked last, while the child lives
        self.used_at = 0.0
        self._store, self._core = store, core
        self._stack = ExitStack()
        self._child: subprocess.Popen[bytes] | None = None

    def stop(self) -> None:
        """End the child, and delete its files."""
        self._child = self.user = None
        self._stack.close()

    async def ask(
        self,
        model: tuple[Artifact, str],
        recordings: Path,
        name: str,
        overrides: list[str],
        gone: "asyncio.Future[Any]",
    ) -> bytes:
        """The JSON of `Predictions`, which this process never parses.

        `model` comes with its key in the storage. The work is given up once `gone` is done.
        """
        if gone.done():
            raise ClientDisconnect
        question = Question(
            model=await run_in_threadpool(self._prepare, *model),
            recordings=recordings,
            name=name,
            overrides=overrides,
            answer=recordings.with_name("answer"),
            disk_reserve=space.reserve(self._store.settings, recordings),
        )
        reply, exchange = None, asyncio.ensure_future(self._exchange(question))
        try:
            done, _ = await asyncio.wait(
                [exchange, gone], timeout=messages.MAX_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            if not done:
                limit = f"{messages.MAX_SECONDS} seconds, the limit for a prediction"
                raise TooLarge(f"{name} takes more than {limit}: {ADVICE}")
            if exchange not in done:
                raise ClientDisconnect
            reply = exchange.result()
        finally:
            exchange.cancel()
            self.used_at = time.monotonic()
            if reply is None or reply.spent:
                await run_in_threadpool(self.stop)
        if reply.fault:
            raise _ERRORS[reply.fault](reply.message)
        return await run_in_threadpool(question.answer.read_bytes)

    def _prepare(self, model: Artifact, key: str) -> Path:
        if self._child is None or self._child.poll() is not None:
            self._start()
        path = self._home / f"{model.sha256}.safetensors"
        if not path.exists():
            for other in self._home.glob("*.safetensors"):
                other.unlink()
            try:
                self._store.storage.fetch(key, model.sha256, path)
            except Damaged as error:
                raise Damaged("the job's model", error.how) from None
        return path

    def _start(self) -> None:
        self._stack.close()
        enter = self._stack.enter_context
        folder = incoming_folder(self._store)
        self._home = Path(
            enter(tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True))
        )
        self._channel, theirs = socket.socketpair()
        enter(self._channel).setblocking(False)
        with theirs:
            self._child = enter(
                child_process(
                    "spikepod_api.predicting.child",
                    [str(theirs.fileno()), str(self._core)],
                    {"SPIKEPOD_HOME": str(self._home), "OPENBLAS_NUM_THREADS": "1"},
                    pass_fds=[theirs.fileno()],
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
            )

    async def _exchange(self, question: Question) -> Reply:
        loop, line = asyncio.get_running_loop(), b""
        with suppress(ConnectionError):
            await loop.sock_sendall(self._channel, question.model_dump_json().encode() + b"\n")
            while chunk := await loop.sock_recv(self._channel, 2**16):
                if (line := line + chunk).endswith(b"\n"):
                    return Reply.model_validate_json(line)
        assert self._child is not None
        while (status := self._child.poll()) is None:
            await asyncio.sleep(0.01)
        raise _death(question.name, status)


def _death(name: str, status: int) -> SpikepodError:
    if status == -signal.SIGXFSZ:
        limit = f"{size_text(messages.MAX_DISK)} of disk, the limit for a prediction"
        return TooLarge(f"{name} needs more than {limit}: {ADVICE}")
    text = f"{name}: the process that read it {describe_exit(status)}"
    return Unavailable(f"{text}; try again") if -status in FROM_OUTSIDE else InputError(text)
