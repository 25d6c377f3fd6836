"""Trades a token for a cookie, and back."""

import re
from urllib.parse import parse_qs

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from spikepod.errors import Forbidden, TooLarge, Unauthorized
from spikepod_api import cookies
from spikepod_api.dashboard.pages import Visitor, page_router, render
from spikepod_api.dependencies import TheStore
from spikepod_store.accounts import sessions
from spikepod_store.store import Store

router = page_router()
_MAX_FORM = 4096
_OURS = re.compile(r"/(?![/\\])[!-~]*")  # browsers read //name and /\name as another host


def enter(request: Request, store: Store, token: str, wanted: str) -> Response:
    """Sign in, and go on to the `wanted` address if it is one of ours."""
    try:
        secret = sessions.begin(store, token.strip())
    except Unauthorized as error:
        return render(request, "sign_in.html", error=str(error), wanted=wanted)
    response = RedirectResponse(wanted if _OURS.fullmatch(wanted) else "/", 303)
    cookies.keep(request, response, secret)
    return response


@router.get("/sign-in")
def sign_in_page(request: Request, next: str = "") -> Response:
    """Asks for a token."""
    return render(request, "sign_in.html", error=None, wanted=next)


@router.post("/sign-in")
async def sign_in(request: Request, store: TheStore, next: str = "") -> Response:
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
    return await run_in_threadpool(enter, request, store, token, next)


@router.get("/session")
def session(visit: Visitor) -> Response:
    """For a page that is older than the browser's session: who it is now, and its CSRF token."""
    secret = cookies.session_of(visit.request)
    return visit.data({"user": visit.user.name, "csrf": secret and cookies.csrf_token(secret)})


@router.post("/sign-out")
def sign_out(request: Request, store: TheStore) -> Response:
    """Ends the session on the server too."""
    if secret := cookies.session_of(request):
        sessions.end(store, secret)
    response = Response(status_code=204)
    cookies.keep(request, response, None)
    return response
