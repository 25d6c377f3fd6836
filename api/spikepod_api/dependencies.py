"""What routes ask for by their parameters' types: the store, the user, a page, a name."""

from typing import Annotated

from fastapi import Depends, Path, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from spikepod.errors import Unauthorized
from spikepod.records import NAME_PATTERN
from spikepod_api import cookies
from spikepod_store.accounts import sessions, users
from spikepod_store.accounts.users import User
from spikepod_store.db.paging import MAX_ID, Window
from spikepod_store.store import Store

MAX_PAGE = 1000
DIGEST_PATTERN = r"^[0-9a-f]{64}$"


async def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


TheStore = Annotated[Store, Depends(_store)]
read_bearer = HTTPBearer(auto_error=False)
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(read_bearer)]


def signed_in(request: Request, store: TheStore, bearer: Bearer) -> User:
    """The user who is asking, by a token or by the dashboard's cookie."""
    if bearer is not None:
        user = users.authenticate(store, bearer.credentials)
    elif session := cookies.session_of(request):
        user = sessions.authenticate(store, session)
    else:
        raise Unauthorized("send a token, as `Authorization: Bearer <token>`")
    request.state.user = user.name  # for the log
    return user


async def _window(
    cursor: Annotated[
        str | None, Query(pattern=NAME_PATTERN, description="The `next` of the page before.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100,
) -> Window:
    return Window(cursor, limit)


Caller = Annotated[User, Depends(signed_in)]
Paging = Annotated[Window, Depends(_window)]
Id = Annotated[int, Path(ge=1, le=MAX_ID)]
Name = Annotated[str, Path(pattern=NAME_PATTERN)]
