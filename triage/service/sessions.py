"""Who has signed in to the console by OIDC. They are kept in memory, so a restart ends them all."""

import secrets
import threading
import time
from dataclasses import dataclass

from triage.domain.errors import AccessDenied

SESSION_HEADER = "x-grayzone-session"
SESSION_SECONDS = 24 * 3600
"""Someone whom the provider has disabled is let in for no longer than this."""


class SignedOut(AccessDenied):
    pass


@dataclass(frozen=True)
class Session:
    name: str
    id_token: str
    until: float


class Sessions:
    def __init__(self) -> None:
        self._open: dict[str, Session] = {}
        self._lock = threading.Lock()

    def begin(self, name: str, id_token: str) -> str:
        key, now = secrets.token_urlsafe(32), time.time()
        with self._lock:
            self._open = {old: s for old, s in self._open.items() if s.until > now}
            self._open[key] = Session(name, id_token, now + SESSION_SECONDS)
        return key

    def find(self, key: str) -> Session | None:
        session = self._open.get(key)
        return session if session and session.until > time.time() else None

    def name_of(self, key: str) -> str:
        if session := self.find(key):
            return session.name
        raise SignedOut("You are signed out.")

    def end(self, key: str) -> Session | None:
        with self._lock:
            return self._open.pop(key, None)
