"""Who acts, and what each role may do."""

import getpass
from dataclasses import dataclass
from typing import Literal

from triage.domain.fields import storable

Role = Literal["viewer", "analyst", "lead"]
Scope = Literal["intake", "read", "review", "lead"]
ROLE_SCOPES: dict[Role, tuple[Scope, ...]] = {
    "viewer": ("read",),
    "analyst": ("read", "review"),
    "lead": ("lead",),
}
"""The least trusted first. The scope `lead` includes all others."""
OTHER_WINDOW = " (in another window)"
"""Ends the name on a label that was given without sight of another under the same name."""


@dataclass(frozen=True)
class Actor:
    """A person in the console, or a token."""

    name: str
    scopes: tuple[str, ...]
    on_behalf_of: str | None = None
    """Whom a token says that it acts for. Nobody has checked that."""

    def has(self, scope: str) -> bool:
        return scope in self.scopes or "lead" in self.scopes

    @property
    def recorded_as(self) -> str:
        return f"{self.on_behalf_of} (by {self.name})" if self.on_behalf_of else self.name

    def is_recorded_as(self, name: str) -> bool:
        name = name.removesuffix(OTHER_WINDOW)
        return name == self.name or name.endswith(f" (by {self.name})")


def acting(name: str | None) -> str:
    """Who to record for an action: the name given, else the login name."""
    try:
        return storable(name or getpass.getuser())
    except KeyError, OSError:
        return "analyst"
