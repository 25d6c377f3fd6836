"""Asks a server that may never answer, as a frozen one does not."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

Result = TypeVar("Result")
PATIENCE_SECONDS = 5


class Probe(Generic[Result]):
    """Callers share the call that is under way, so a frozen server costs one thread in all."""

    def __init__(self, call: Callable[[], Result]) -> None:
        self._call, self._lock = call, threading.Lock()
        self._answer: Future[Result] | None = None

    def ask(self) -> Future[Result]:
        """The answer to come. Wait for it no longer than `PATIENCE_SECONDS`."""
        with self._lock:
            if self._answer is None or self._answer.done():
                self._answer = Future()
                # Not an executor's thread, which would keep the process from exiting.
                threading.Thread(target=self._run, args=[self._answer], daemon=True).start()
            return self._answer

    def _run(self, answer: Future[Result]) -> None:
        try:
            answer.set_result(self._call())
        except Exception as error:
            answer.set_exception(error)
