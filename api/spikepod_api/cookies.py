"""The dashboard's cookie, and the proof that a change comes from one of its own pages."""

import hmac

from fastapi import Request, Response

from spikepod.errors import Forbidden
from spikepod_store.accounts.sessions import LIFE_SECONDS

CSRF_HEADER = "X-CSRF-Token"


def _name(request: Request) -> str:
    """Browsers share cookies among a host's ports, where several services may be forwarded."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"spikepod-{port}" if port.isascii() and port.isdecimal() else "spikepod"


def session_of(request: Request) -> str | None:
    """The session's secret. Raises `Forbidden` for a change that lacks its CSRF token."""
    secret = request.cookies.get(_name(request))
    if secret and request.method not in ("GET", "HEAD"):
        sent = request.headers.get(CSRF_HEADER, "")
        if not hmac.compare_digest(sent.encode(), csrf_token(secret).encode()):
            raise Forbidden(f"a change by cookie needs the page's {CSRF_HEADER}: reload the page")
    return secret or None


def csrf_token(secret: str) -> str:
    """What pages hold and send back. Another site can make a browser send only the cookie."""
    return hmac.new(secret.encode(), b"csrf", "sha256").hexdigest()


def keep(request: Request, response: Response, secret: str | None) -> None:
    """Set the cookie, or with None remove it."""
    https = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    life = LIFE_SECONDS if secret else 0
    response.set_cookie(
        _name(request), secret or "", life, secure=https, httponly=True, samesite="lax"
    )
