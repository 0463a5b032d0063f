"""API tokens. Only their hashes are stored."""

import builtins
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from typing import get_args

from sqlalchemy import select

from triage.admin.audit import record
from triage.domain.errors import InputError
from triage.domain.fields import storable
from triage.domain.people import Scope
from triage.store import Database
from triage.store.tables import tokens

SCOPES: tuple[str, ...] = get_args(Scope)
_COLUMNS = select(*tokens.c["name", "scopes", "made_at", "revoked_at"])


@dataclass(frozen=True)
class Token:
    name: str
    scopes: list[str]
    made_at: datetime
    revoked_at: datetime | None


def _hash(secret: str) -> str:
    # A token is 256 random bits, so it needs no slow hash.
    return sha256(storable(secret).encode()).hexdigest()


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(
        self, name: str | None, scopes: Collection[str], *, author: str | None = None
    ) -> tuple[Token, str]:
        """The token, and its secret, which cannot be had again."""
        if not scopes or not set(scopes) <= set(SCOPES):
            raise InputError(f"A token's scopes are among {', '.join(SCOPES)}.")
        secret = f"gz_{secrets.token_urlsafe(32)}"
        name = storable(name or "").strip() or f"token-{_hash(secret)[:6]}"
        token = Token(name, sorted(set(scopes)), datetime.now(UTC), None)
        with self._database.writing() as connection:
            namesake = _COLUMNS.where(tokens.c.name == name, tokens.c.revoked_at.is_(None))
            if connection.execute(namesake).first():
                raise InputError(f"There is a token {name!r}. Revoke it, or choose another name.")
            connection.execute(tokens.insert(), vars(token) | {"hash": _hash(secret)})
            record(connection, author, "token", name, f"made, for {', '.join(token.scopes)}")
        return token, secret

    def find(self, secret: str) -> Token | None:
        query = _COLUMNS.where(tokens.c.hash == _hash(secret), tokens.c.revoked_at.is_(None))
        with self._database.reading() as connection:
            row = connection.execute(query).first()
        return Token(*row) if row else None

    def revoke(self, name: str, *, author: str | None = None) -> None:
        named = (tokens.c.name == storable(name)) & tokens.c.revoked_at.is_(None)
        with self._database.writing() as connection:
            revoked = tokens.update().where(named).values(revoked_at=datetime.now(UTC))
            if not connection.execute(revoked).rowcount:
                raise InputError(f"No token {name!r} is in use. See `triage token list`.")
            record(connection, author, "token", name, "revoked")

    def list(self) -> builtins.list[Token]:
        with self._database.reading() as connection:
            return [Token(*row) for row in connection.execute(_COLUMNS.order_by(tokens.c.made_at))]
