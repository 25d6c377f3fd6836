"""Browsers that have signed in. A session stands for a token, and ends when that is revoked."""

import secrets

from sqlalchemy import delete, insert, select

from spikepod.errors import Unauthorized
from spikepod_store.accounts import users
from spikepod_store.db.database import now
from spikepod_store.db.tables import sessions
from spikepod_store.store import Store

LIFE_SECONDS = 30 * 24 * 3600


def begin(store: Store, token: str) -> str:
    """Trade a token for a session's secret, so that the browser never keeps the token."""
    users.authenticate(store, token)
    secret = secrets.token_urlsafe(32)
    values = {"digest": users.digest_of(secret), "token_digest": users.digest_of(token)}
    with store.db.write(urgent=True) as connection:  # the user may have come to make room
        connection.execute(delete(sessions).where(sessions.c.expires_at < now()))
        connection.execute(insert(sessions).values(**values, expires_at=now() + LIFE_SECONDS))
    return secret


def authenticate(store: Store, secret: str) -> users.User:
    """The user behind a session."""
    query = select(sessions.c.token_digest).where(
        sessions.c.digest == users.digest_of(secret), sessions.c.expires_at > now()
    )
    with store.db.read() as connection:
        digest = connection.scalar(query)
    if digest is None:
        raise Unauthorized("the session has ended: sign in again")
    return users.user_of(store, digest)


def end(store: Store, secret: str) -> None:
    """Sign out."""
    with store.db.write() as connection:
        connection.execute(delete(sessions).where(sessions.c.digest == users.digest_of(secret)))
