"""Every error leaves as an RFC 9457 problem document."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from spikepod.errors import HTTP_STATUS, Problem, SpecError, SpikepodError
from spikepod.spec import JobSpec
from spikepod.spec.loading import explain
from spikepod.spec.section import MAX_PROBLEMS
from spikepod_api.turns import TooMany

MEDIA_TYPE = "application/problem+json"
log = logging.getLogger("spikepod.api")


class ProblemDocument(BaseModel):
    """What went wrong. For bad input, `errors` names each field at fault."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[Problem] = []


def problem(
    status: int,
    detail: str,
    errors: Sequence[Problem] = (),
    headers: Mapping[str, str] | None = None,
) -> JSONResponse:
    """The response for an error."""
    title = HTTPStatus(status).phrase
    document = ProblemDocument(title=title, status=status, detail=detail, errors=list(errors))
    usual = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}.get(status, {})
    return JSONResponse(document.model_dump(), status, {**usual, **(headers or {})}, MEDIA_TYPE)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, for the errors that it can give."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}}
    return {s: {"description": HTTPStatus(s).phrase, "content": content} for s in statuses}


def install(app: FastAPI, page: Callable[[Request, int], Awaitable[Response | None]]) -> None:
    """Answer exceptions with problem documents, unless `page` has one for a person's browser."""

    @app.exception_handler(SpikepodError)
    async def ours(request: Request, error: SpikepodError) -> JSONResponse:
        status = next((s for kind, s in HTTP_STATUS.items() if isinstance(error, kind)), 503)
        if status == 503:
            log.warning("%s", error)
        if isinstance(error, TooMany):  # its body may be yet to come, and would hold the socket
            return problem(status, str(error), headers={"Connection": "close"})
        return problem(status, str(error), error.problems if isinstance(error, SpecError) else ())

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        body = getattr(request.scope.get("route"), "body_field", None)
        is_spec = body is not None and body.field_info.annotation is JobSpec
        problems = [_explain(each, is_spec) for each in error.errors()[:MAX_PROBLEMS]]
        return problem(422, "\n".join(map(str, problems)), problems)

    @app.exception_handler(HTTPException)
    async def routing(request: Request, error: HTTPException) -> Response:
        shown = await page(request, error.status_code)
        return shown or problem(error.status_code, error.detail, headers=error.headers)

    @app.exception_handler(ClientDisconnect)
    async def gone(request: Request, error: ClientDisconnect) -> JSONResponse:
        return problem(400, "the body ended early")

    @app.exception_handler(Exception)
    async def bug(request: Request, error: Exception) -> Response:
        shown = await page(request, 500)
        return shown or problem(500, "the service went wrong; its log has the details")


def _explain(error: Any, is_spec: bool) -> Problem:
    place, *path = error["loc"]
    if place == "body" and path and error["type"] == "extra_forbidden" and not is_spec:
        return Problem(".".join(map(str, path)), "unknown key")
    if place == "body" and not path and error["type"] != "conflict":
        return Problem("body", "should be a JSON object")
    error["loc"] = tuple(path)
    return explain(error)
