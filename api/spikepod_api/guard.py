"""Refuses a body that is too large, too deep or not JSON, before any route parses it."""

import json
import re
import time
from collections.abc import Iterator
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spikepod.display import size_text
from spikepod.errors import SpikepodError
from spikepod_api import pacing
from spikepod_api.dependencies import read_bearer, signed_in
from spikepod_api.problems import problem

MAX_BODY = 256 * 2**10
MAX_NESTING = 32
MAX_KEYS = 4096  # of one object. Each that is wrong becomes an error, in the event loop
_PREDICTION = re.compile(r"/jobs/[^/]+/predict")
_SMALL_BODY = 2**10  # an ordinary spec, which earns no rest


class BodyGuard:
    """Covers POST requests under `prefix`. Uploads and predictions count their own bytes.

    A body is parsed only in its sender's turn, and at no more than `bytes_per_second`.
    """

    def __init__(self, app: ASGIApp, prefix: str, bytes_per_second: int) -> None:
        self.app, self.prefix, self.bytes_per_second = app, prefix, bytes_per_second

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        posted = scope.get("method") == "POST" and scope["path"].startswith(self.prefix)
        if not posted or _PREDICTION.fullmatch(scope["path"].removeprefix(self.prefix)):
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        try:
            return await self._serve(request, await _read(request), send)
        except HTTPException as error:
            refusal = problem(error.status_code, error.detail)
        except SpikepodError as error:
            refusal = await request.app.exception_handlers[SpikepodError](request, error)
        except ClientDisconnect:
            return None
        return await refusal(scope, receive, send)

    async def _serve(self, request: Request, body: bytes, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await request.receive()

        async def answer(message: Message) -> None:
            if message.get("status") == 422 and len(body) > _SMALL_BODY:
                # Errors are made in the event loop, and a few bytes are enough for one.
                pacing.rest_afterwards(min(4 * (time.monotonic() - began), 1))
            pacing.step_aside()  # the client may be slow to take it
            await send(message)

        if not body:
            return await self.app(request.scope, replay, send)
        # Asking also makes the server watch the socket again, which it stops after a large body.
        if await request.is_disconnected():
            raise ClientDisconnect
        state = request.app.state
        user = await run_in_threadpool(signed_in, request, state.store, await read_bearer(request))
        async with state.lines.turn(user.name):
            if await request.is_disconnected():
                raise ClientDisconnect
            began = time.monotonic()
            if len(body) > _SMALL_BODY:
                pacing.rest_afterwards(len(body) / self.bytes_per_second)
                await run_in_threadpool(_check_json, body, request.headers)
            else:
                _check_json(body, request.headers)
            return await self.app(request.scope, replay, answer)


async def _read(request: Request) -> bytes:
    refusal = HTTPException(413, f"a request's body may be at most {size_text(MAX_BODY)}")
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise refusal
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            raise refusal
    return bytes(body)


def _check_json(body: bytes, headers: Headers) -> None:
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "send the body as JSON, with Content-Type: application/json")
    try:
        for text in _texts(json.loads(body, object_pairs_hook=_without_repeats), MAX_NESTING):
            # No database keeps a NUL or half of a surrogate pair, which `encode` refuses.
            if b"\0" in text.encode():
                raise ValueError("text may not hold a NUL character")
    except RecursionError:
        raise HTTPException(422, f"the body is nested more than {MAX_NESTING} deep") from None
    except ValueError as error:
        raise HTTPException(422, f"the body is not usable JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(pairs) > MAX_KEYS:
        raise ValueError(f"an object may have at most {MAX_KEYS:,} keys")
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key[:80]!a} is given twice")
        mapping[key] = value
    return mapping


def _texts(node: object, levels: int) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif isinstance(node, dict | list):
        if levels == 0:
            raise RecursionError
        for child in [*node, *node.values()] if isinstance(node, dict) else node:
            yield from _texts(child, levels - 1)
