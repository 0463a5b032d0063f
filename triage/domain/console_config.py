"""`[console]` in triage.toml: how people sign in, who may enter, and in which role."""

from fnmatch import fnmatchcase
from typing import Self

from pydantic import Field, IPvAnyNetwork, model_validator

from triage.domain.member_config import Address, Section, Variable
from triage.domain.people import Role


class OidcConfig(Section):
    metadata_url: Address
    client_id: str
    client_secret_env: Variable = "TRIAGE_OIDC_SECRET"
    identity_claim: str = Field(default="email", min_length=1)


class ConsoleConfig(Section):
    """Sign-in: by OIDC, or by a header that a proxy sets."""

    url: Address | None = None
    allow: tuple[str, ...] | None = None
    viewers: tuple[str, ...] = ()
    analysts: tuple[str, ...] = ()
    leads: tuple[str, ...] = ()
    oidc: OidcConfig | None = None
    trusted_header: str | None = Field(default=None, pattern=r"^[\w-]+$")
    proxies: tuple[IPvAnyNetwork, ...] = Field(default=("127.0.0.1", "::1"), validate_default=True)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.oidc and self.trusted_header:
            raise ValueError("give oidc or trusted_header, not both")
        if self.signs_in and (self.allow is None or not self.url):
            raise ValueError("sign-in needs `url`, as analysts type it, and `allow`, who may enter")
        names_people = self.allow is not None or self.viewers or self.analysts or self.leads
        if (names_people or self.url) and not self.signs_in:
            raise ValueError("`url`, `allow` and roles need sign-in: add oidc or trusted_header")
        return self

    @property
    def signs_in(self) -> bool:
        return bool(self.oidc or self.trusted_header)

    def role_of(self, name: str) -> Role | None:
        """Only `allow` lets anyone in. The most exact entry gives the role; in a tie, the lower."""
        if not any(_matches(name, entry) for entry in self.allow or ()):
            return None
        lists: dict[Role, tuple[str, ...]] = {
            "viewer": self.viewers,
            "analyst": self.analysts,
            "lead": self.leads,
        }
        found = [(role, e) for role, entries in lists.items() for e in entries if _matches(name, e)]
        return max(found, key=lambda pair: _exactness(pair[1]))[0] if found else "analyst"


def _matches(name: str, entry: str) -> bool:
    return fnmatchcase(_folded(name), _folded(entry))


def _folded(text: str) -> str:
    """`str.lower` would turn the Kelvin sign into a k, and one address into another."""
    return "".join(letter.lower() if letter.isascii() else letter for letter in text)


def _exactness(entry: str) -> tuple[bool, int]:
    return "*" not in entry, len(entry.replace("*", ""))
