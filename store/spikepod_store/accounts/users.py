"""Tokens and rights. Only a secret's SHA-256 is kept: with 256 random bits, it needs no salt."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass

from sqlalchemy import func, insert, select, update

from spikepod.errors import Forbidden, NotFound, Problem, SpecError, Unauthorized
from spikepod.records import NewToken, Page, Token
from spikepod_store.db.database import now
from spikepod_store.db.paging import Window, each, read_page
from spikepod_store.db.tables import tokens
from spikepod_store.store import Store

ADMIN = "admin"


@dataclass(frozen=True)
class User:
    """Who is asking."""

    name: str
    admin: bool = False

    def require_admin(self, action: str) -> None:
        """Raise `Forbidden` for anyone else."""
        if not self.admin:
            raise Forbidden(f"only an admin can {action}")

    def require_owner(self, owner: str, thing: str) -> None:
        """Raise `Forbidden` for anyone but the owner and admins."""
        if not (self.admin or self.name == owner):
            raise Forbidden(f"{thing} belongs to {owner}: only they or an admin can change it")


def new_secret() -> str:
    """The prefix lets people and secret scanners tell what it is."""
    return f"spk_{secrets.token_urlsafe(32)}"


def digest_of(secret: str) -> str:
    """What the database keeps of a secret."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def authenticate(store: Store, secret: str) -> User:
    """The user behind a token. The token in the settings is the user `admin`."""
    return user_of(store, digest_of(secret))


def user_of(store: Store, digest: str) -> User:
    """The user behind a token's digest."""
    configured = store.settings.admin_token
    if configured and hmac.compare_digest(digest, digest_of(configured.get_secret_value())):
        return User(ADMIN, admin=True)
    query = select(tokens.c.user, tokens.c.admin).where(
        tokens.c.digest == digest, tokens.c.revoked_at.is_(None)
    )
    with store.db.read() as connection:
        row = connection.execute(query).first()
    if row is None:
        raise Unauthorized("the token is unknown or has been revoked")
    return User(row.user, row.admin)


def create_token(store: Store, user: str, *, admin: bool) -> NewToken:
    """Make a token. A user is a name that tokens share; there is nothing else to create."""
    if user == ADMIN and not admin:
        message = f"'{ADMIN}' is the admin's name, and owns their things: choose another"
        raise SpecError(Problem("user", message))
    secret = new_secret()
    values = {"digest": digest_of(secret), "user": user, "admin": admin, "created_at": now()}
    with store.db.write() as connection:
        row = connection.execute(insert(tokens).values(values).returning(tokens)).mappings().one()
    return NewToken.model_validate({**row, "token": secret})


def list_tokens(store: Store, window: Window) -> Page[Token]:
    """Every token, the revoked ones too, oldest first."""
    with store.db.read() as connection:
        return read_page(
            connection, select(tokens), tokens.c.id, window, each(Token.model_validate)
        )


def revoke_token(store: Store, token_id: int) -> Token:
    """Refuse a token from now on. Its user's jobs go on."""
    statement = (
        update(tokens)
        .where(tokens.c.id == token_id)
        .values(revoked_at=func.coalesce(tokens.c.revoked_at, now()))
    )
    with store.db.write() as connection:
        row = connection.execute(statement.returning(tokens)).mappings().first()
    if row is None:
        raise NotFound(f"there is no token {token_id}")
    return Token.model_validate(row)
