"""What every page shares: the templates, the security headers, and errors as pages."""

import gzip
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from pydantic_core import to_json

from spikepod.errors import HTTP_STATUS, SpikepodError, Unauthorized
from spikepod_api import cookies
from spikepod_api.dashboard import assets, filters, form
from spikepod_api.dependencies import Caller, TheStore
from spikepod_store.accounts import sessions
from spikepod_store.accounts.users import User
from spikepod_store.store import Store

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_NO_PAGE = "There is no page at this address"
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__ or ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= filters.ALL
_templates.globals |= {"assets": assets.prefix, "plotly_style_ids": assets.plotly_style_ids}
_templates.globals["reading_inputs"] = form.READING_INPUTS


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    """A page. `link(key=value)` in it is this page's address with other parameters."""

    def link(**changes: object) -> str:
        query = {
            k: v for k, v in {**request.query_params, **changes}.items() if v not in (None, "")
        }
        return f"{request.url.path}?{urlencode(query)}".removesuffix("?")

    secret = cookies.session_of(request) if request.method == "GET" else None
    theme = request.cookies.get("spikepod-theme")
    common = {
        "user": None,
        "section": None,
        "link": link,
        "csrf": cookies.csrf_token(secret) if secret else "",
        "theme": theme if theme in ("light", "dark") else "auto",
    }
    return HTMLResponse(fragment(template, **common | values), status)


def fragment(template: str, **values: Any) -> str:
    """Part of a page."""
    return _templates.get_template(template).render(values)


@dataclass(frozen=True)
class Visit:
    """A signed-in user's request."""

    request: Request
    store: Store
    user: User

    def page(self, template: str, **values: Any) -> HTMLResponse:
        """Render a template for this user."""
        return render(self.request, template, user=self.user, **values)

    def data(self, value: object) -> Response:
        """JSON for a page's scripts. Rasters and curves shrink to a fraction when compressed."""
        if not assets.takes_gzip(self.request):
            return Response(to_json(value), media_type="application/json")
        headers = {"Content-Encoding": "gzip"}
        return Response(gzip.compress(to_json(value), 1), 200, headers, "application/json")


async def _visit(request: Request, store: TheStore, user: Caller) -> Visit:
    return Visit(request, store, user)


Visitor = Annotated[Visit, Depends(_visit)]


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Any]:
        return partial(_answer, super().get_route_handler())


async def _answer(handle: Callable[[Request], Awaitable[Response]], request: Request) -> Response:
    """Scripts mark their requests, and get errors as the API gives them; people get a page."""
    scripted = cookies.CSRF_HEADER in request.headers
    request.state.polling = scripted and request.method == "GET"
    try:
        response = await handle(request)
    except (SpikepodError, RequestValidationError) as error:
        if scripted or request.method != "GET":
            raise
        response = await _refusal(request, error)
    response.headers.update(_HEADERS)
    return response


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, Unauthorized):
        here = f"{quote(request.url.path)}?{request.url.query}".removesuffix("?")
        return RedirectResponse("/sign-in" + f"?{urlencode({'next': here})}" * (here != "/"), 303)
    if isinstance(error, RequestValidationError):
        return await _error_page(request, 404, _NO_PAGE)
    status = next((s for kind, s in HTTP_STATUS.items() if isinstance(error, kind)), 503)
    return await _error_page(request, status, str(error))


async def page_for_status(request: Request, status: int) -> Response | None:
    """For an unknown address or a bug: a page if a person went there, and None for a program."""
    person = request.method == "GET" and "text/html" in request.headers.get("accept", "")
    if not person or request.url.path.startswith("/api/"):
        return None
    message = _NO_PAGE if status < 500 else "The service went wrong; its log has the details"
    response = await _error_page(request, status, message)
    response.headers.update(_HEADERS)
    return response


async def _error_page(request: Request, status: int, message: str) -> Response:
    user = None
    # Where the service is at fault, asking the database again may only mean a second wait.
    if status < 500 and (secret := cookies.session_of(request)):
        with suppress(SpikepodError):
            user = await run_in_threadpool(sessions.authenticate, request.app.state.store, secret)
    return render(request, "error.html", status, user=user, message=message, retry=status >= 500)


def page_router() -> APIRouter:
    """A router for pages."""
    return APIRouter(route_class=_PageRoute)
