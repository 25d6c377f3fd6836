"""Limits how much slow work one user has under way, so that some is always left for others."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from spikepod.errors import Unavailable
from spikepod_store.accounts.users import User


class TooMany(Unavailable):
    """The user has to wait for one of their own requests."""


class Turns:
    """Counts one kind of request, in this process."""

    def __init__(self, what: str, each: int) -> None:
        self._what, self._each = what, each
        self._taken: Counter[str] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def take(self, user: User) -> Iterator[None]:
        """Raises `TooMany` at once: a request that waited would hold a socket or a thread."""
        with self._lock:
            if self._taken[user.name] >= self._each:
                raise TooMany(f"{user.name} already has {self._each} {self._what}: try again")
            self._taken[user.name] += 1
        try:
            yield
        finally:
            with self._lock:
                self._taken[user.name] -= 1
