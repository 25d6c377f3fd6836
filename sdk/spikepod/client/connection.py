"""HTTP to the service: where it is, what may be tried again, and its errors as ours."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from spikepod.errors import (
    HTTP_STATUS,
    InputError,
    Problem,
    SpecError,
    SpikepodError,
    Unauthorized,
    Unavailable,
)
from spikepod.home import DEFAULT_PORT, TOKEN_FILE, URL_FILE, home
from spikepod.records import Page
from spikepod.retrying import retries

Result = TypeVar("Result")
Model = TypeVar("Model", bound=BaseModel)

_ERRORS = {status: kind for kind, status in HTTP_STATUS.items()} | {
    502: Unavailable,
    504: Unavailable,
}
_FIRST_CONTACT_SECONDS = 1  # a service that has never answered is most likely not running
_PAGE = 1000


class _NotSent(Unavailable):
    """The request never left, so even one that must not be doubled can be tried again."""


def _from_home(name: str) -> str | None:
    with suppress(OSError, UnicodeError):
        return (home() / name).read_text().strip()
    return None


def _locate(url: str | None, token: str | None) -> tuple[httpx.URL, str | None]:
    """The service and the token. The home folder's token goes to that folder's service alone."""
    local = _from_home(URL_FILE) or f"http://127.0.0.1:{DEFAULT_PORT}"
    text = (url or os.environ.get("SPIKEPOD_URL") or local).strip().rstrip("/")
    try:
        address = httpx.URL(text if "://" in text else f"http://{text}")
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host or (address.port or 0) > 65535:
        raise InputError(
            f"the service's URL should be like https://host:{DEFAULT_PORT}, not {text!r}"
        )
    token = (token or os.environ.get("SPIKEPOD_TOKEN") or "").strip()
    if not token and str(address).replace("//localhost:", "//127.0.0.1:") == local:
        token = os.environ.get("SPIKEPOD_ADMIN_TOKEN") or _from_home(TOKEN_FILE) or ""
    if not (token.isascii() and token.isprintable()):
        raise InputError("the token holds characters that no token has: copy it again")
    return address, token or None


class Connection:
    """Requests under `/api/v1`. One that is safe to repeat is, for up to `patience` seconds."""

    def __init__(self, url: str | None, token: str | None, timeout: float, patience: float) -> None:
        address, token = _locate(url, token)
        self.url, self.patience = str(address.copy_with(userinfo=b"")), patience
        self._signed, self._answered = token is not None, False
        self._local = address.host in ("127.0.0.1", "localhost", "::1")
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 5)),
            trust_env=not self._local or address.scheme == "https",  # a proxy has its own localhost
        )

    def close(self) -> None:
        """Close the sockets."""
        self._http.close()

    @contextmanager
    def stream(
        self, method: str, path: str, *, accept: int = 200, **options: Any
    ) -> Iterator[httpx.Response]:
        """One try at a request, read inside the block. The status `accept` is no error either."""
        try:
            with self._http.stream(method, path, **options) as response:
                self._answered = True
                if not (response.is_success or response.status_code == accept):
                    response.read()
                    raise self._refusal(response)
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            advice = "start it with `spikepod serve`, or set" if self._local else "check"
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                advice = "name your authority's certificate in SSL_CERT_FILE, or check"
            raise _NotSent(
                f"cannot reach the service at {self.url} ({error}): {advice} SPIKEPOD_URL"
            ) from error
        except httpx.RequestError as error:
            reason = str(error) or type(error).__name__
            raise Unavailable(f"the service at {self.url} stopped answering: {reason}") from error

    def _refusal(self, response: httpx.Response) -> SpikepodError:
        status = response.status_code
        if status == 401 and not self._signed:
            return Unauthorized(f"the service at {self.url} needs a token: set SPIKEPOD_TOKEN")
        if status == 401 and not response.content:  # as for HEAD
            return Unauthorized("the token is unknown or has been revoked")
        try:
            document = response.json()
            detail = str(document["detail"])
            problems = [Problem(e["field"], e["message"]) for e in document.get("errors", ())]
        except (ValueError, KeyError, TypeError):
            detail, problems = f"{self.url} answered {status} {response.reason_phrase}", []
            if response.is_redirect:
                detail += f": set SPIKEPOD_URL to the start of {response.headers.get('location')}"
            elif status < 500 and status != 413:
                detail += ": is SPIKEPOD_URL a spikepod service?"
        return SpecError(*problems) if problems else _ERRORS.get(status, SpikepodError)(detail)

    def retrying(self, call: Callable[[], Result], *, repeatable: bool = True) -> Result:
        """Call until the service answers. Unless `repeatable`, only while it cannot have acted."""
        began = time.monotonic()

        def hopeless(error: Exception) -> bool:
            absent = not self._answered and time.monotonic() - began >= _FIRST_CONTACT_SECONDS
            return absent or not (repeatable or isinstance(error, _NotSent))

        return retries(self.patience, unless=hopeless)(call)

    def send(
        self, method: str, path: str, *, repeatable: bool | None = None, **options: Any
    ) -> httpx.Response:
        """A whole request. By default, only reading is taken to be safe to repeat."""

        def once() -> httpx.Response:
            with self.stream(method, path, **options) as response:
                response.read()
                return response

        reading = method in ("GET", "HEAD")
        return self.retrying(once, repeatable=reading if repeatable is None else repeatable)

    def ask(self, model: type[Model], method: str, path: str, **options: Any) -> Model:
        """A request whose answer is a record."""
        return self.parse(model, self.send(method, path, **options).content)

    def parse(self, model: type[Model], content: bytes | str) -> Model:
        """A record from the service's JSON."""
        try:
            return model.model_validate_json(content)
        except ValidationError as error:
            raise SpikepodError(f"{self.url} does not answer as a spikepod service does") from error

    def items(self, model: type[Model], path: str, **params: Any) -> Iterator[Model]:
        """Every item of a list, a page at a time."""
        query = {"limit": _PAGE} | {k: value for k, value in params.items() if value is not None}
        while True:
            page = self.ask(Page[model], "GET", path, params=query)  # type: ignore[valid-type]
            yield from page.items
            if page.next is None:
                return
            query["cursor"] = page.next
