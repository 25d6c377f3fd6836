"""Hangs up on clients that have stalled. Uvicorn by itself does so only between requests."""

import asyncio
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol


def impatient_protocol(seconds: float) -> type[asyncio.Protocol]:
    """HTTP that gives a client so long to send more of its request, or take more of the answer."""

    class Impatient(H11Protocol):
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._active_at, self._unsent = self.loop.time(), 0
            self._look()

        def data_received(self, data: bytes) -> None:
            self._active_at = self.loop.time()
            super().data_received(data)

        def resume_writing(self) -> None:
            self._active_at = self.loop.time()
            super().resume_writing()

        def connection_lost(self, exc: Exception | None) -> None:
            self._timer.cancel()
            super().connection_lost(exc)

        def _look(self) -> None:
            unsent = self.transport.get_write_buffer_size()
            sending = self.conn.their_state in (h11.IDLE, h11.SEND_BODY)
            awaited = unsent or (sending and not self.flow.read_paused)
            if not awaited or unsent < self._unsent:
                self._active_at = self.loop.time()
            self._unsent = unsent
            self._timer = self.loop.call_later(seconds / 4, self._look)
            if self.loop.time() - self._active_at > seconds:
                self.transport.abort()

    return Impatient
