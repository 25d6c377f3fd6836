"""`/tokens`, for admins."""

from fastapi import APIRouter, Depends
from pydantic import BaseModel, ConfigDict, Field

from spikepod.records import NAME_PATTERN, NewToken, Page, Token
from spikepod_api.dependencies import Caller, Id, Paging, TheStore
from spikepod_api.problems import documented
from spikepod_store.accounts import users


async def _admins_only(user: Caller) -> None:
    user.require_admin("manage tokens")


router = APIRouter(
    prefix="/tokens",
    tags=["tokens"],
    dependencies=[Depends(_admins_only)],
    responses=documented(403),
)


class TokenRequest(BaseModel):
    """Whom a token is for."""

    model_config = ConfigDict(extra="forbid", strict=True)

    user: str = Field(pattern=NAME_PATTERN)
    admin: bool = False


@router.post("", status_code=201, responses=documented(413, 415))
def create_token(request: TokenRequest, store: TheStore) -> NewToken:
    """Make a token. Only this answer holds its secret."""
    return users.create_token(store, request.user, admin=request.admin)


@router.get("")
def list_tokens(store: TheStore, window: Paging) -> Page[Token]:
    """Every token, oldest first."""
    return users.list_tokens(store, window)


@router.delete("/{id}", responses=documented(404))
def revoke_token(id: Id, store: TheStore) -> Token:
    """Refuse a token from now on."""
    return users.revoke_token(store, id)
