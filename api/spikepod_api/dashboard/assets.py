"""Scripts and styles, under an address that changes with them so that browsers keep them."""

import gzip
import hashlib
import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

router = APIRouter()
_FOLDER = Path(__file__).with_name("static")
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@cache
def _files() -> dict[str, Path]:
    """Only these are served. The plotly package is there for this one file, and never imported."""
    ours = {
        str(f.relative_to(_FOLDER)): f for f in sorted(_FOLDER.rglob("*")) if f.suffix in _TYPES
    }
    plotly = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    return ours | {"js/plotly.js": Path(str(plotly))}


@cache
def prefix() -> str:
    """The start of every asset's address."""
    digest = hashlib.sha256()
    for file in _files().values():
        digest.update(file.read_bytes())
    return f"/static/{digest.hexdigest()[:12]}"


@cache
def plotly_style_ids() -> list[str]:
    """Plotly injects style elements, which the policy forbids, unless these ids are taken."""
    script = _files()["js/plotly.js"].read_text(encoding="utf-8")
    return ["plotly.js-style-global", *re.findall(r'getElementById\("([0-9a-f]{64})"\)', script)]


@cache
def _compressed(name: str) -> bytes:
    return gzip.compress(_files()[name].read_bytes(), 5)


def takes_gzip(request: Request) -> bool:
    """Whether the answer may be compressed."""
    return "gzip" in request.headers.get("accept-encoding", "")


@router.get("/static/{version}/{name:path}")
def asset(version: str, name: str, request: Request) -> Response:
    """One file. It needs no sign-in."""
    if (file := _files().get(name)) is None:
        raise HTTPException(404, "the dashboard has no such file")
    current = f"/static/{version}" == prefix()
    headers = {
        "Cache-Control": "public, max-age=31536000, immutable" if current else "no-store",
        "Vary": "Accept-Encoding",
        "X-Content-Type-Options": "nosniff",
    }
    if not takes_gzip(request):
        return Response(file.read_bytes(), 200, headers, _TYPES[file.suffix])
    headers["Content-Encoding"] = "gzip"
    return Response(_compressed(name), 200, headers, _TYPES[file.suffix])
