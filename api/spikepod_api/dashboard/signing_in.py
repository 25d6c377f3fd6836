"""Trades a token for a cookie, and back."""

import re
from urllib.parse import parse_qs

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from spikepod.errors import Forbidden, TooLarge, Unauthorized
from spikepod_api import cookies
from spikepod_api.dashboard.pages import page_router, render
from spikepod_api.dependencies import TheStore
from spikepod_store.accounts import sessions
from spikepod_store.store import Store

router = page_router()
_MAX_FORM = 4096


def enter(request: Request, store: Store, token: str) -> Response:
    """Sign in, and go on to an address that does not hold the token."""
    try:
        secret = sessions.begin(store, token.strip())
    except Unauthorized as error:
        return _page(request, str(error))
    wanted = request.query_params.get("next", "")
    response = RedirectResponse(wanted if re.fullmatch(r"/(\w[!-~]*)?", wanted) else "/", 303)
    cookies.keep(request, response, secret)
    return response


def _page(request: Request, error: str | None) -> Response:
    return render(request, "sign_in.html", error=error, wanted=request.query_params.get("next"))


@router.get("/sign-in")
def sign_in_page(request: Request) -> Response:
    """Asks for a token."""
    return _page(request, None)


@router.post("/sign-in")
async def sign_in(request: Request, store: TheStore) -> Response:
    """Takes the form. There is no CSRF token yet, so the browser's word on its origin decides."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        ours = site == "same-origin"
    else:
        ours = "origin" not in headers or headers["origin"].partition("://")[2] == headers["host"]
    if not ours:
        raise Forbidden("sign in from the dashboard's own page")
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MAX_FORM:
            raise TooLarge("that is too long to be a token")
    token = parse_qs(body.decode(errors="replace")).get("token", [""])[0]
    return await run_in_threadpool(enter, request, store, token)


@router.post("/sign-out")
def sign_out(request: Request, store: TheStore) -> Response:
    """Ends the session on the server too."""
    if secret := cookies.session_of(request):
        sessions.end(store, secret)
    response = Response(status_code=204)
    cookies.keep(request, response, None)
    return response
