"""How a product's export is described: `[[source]]` in triage.toml."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from triage.domain.fields import path_name

Severity = Literal["informational", "low", "medium", "high", "critical"]
SEVERITIES: tuple[str, ...] = get_args(Severity)
SOURCE_NAME = r"[\w.-]{1,60}"
_SEVERITY_WORDS = {
    word: level
    for level, words in enumerate(
        (
            "informational info information debug verylow",
            "low notice minor",
            "medium med moderate warning warn",
            "high error major",
            "critical crit fatal emergency emer alert veryhigh",
        ),
        1,
    )
    for word in words.split()
}
Paths = tuple[Annotated[str, Field(pattern=r"\w"), AfterValidator(path_name)], ...]

NUMBER = re.compile(r"\d{1,9}(\.\d+)?")
_NOT_THE_WORD = re.compile(r"[\W\d_]+|severity|priority|risk", re.IGNORECASE)
_MAX_SEVERITY_CHARS = 40


def severity_named(text: str) -> int | None:
    """From 1 (informational) to 5 (critical), for `High`, `3 - High` or `SEVERITY_HIGH`."""
    return _severity_named(text) if len(text) <= _MAX_SEVERITY_CHARS else None


@lru_cache(maxsize=1 << 12)
def _severity_named(text: str) -> int | None:
    return _SEVERITY_WORDS.get(_NOT_THE_WORD.sub("", text).lower())


def severity_on(bands: Sequence[float] | None, text: str) -> int | None:
    return 1 + bisect_right(bands, float(text)) if bands and NUMBER.fullmatch(text) else None


class Source(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    name: str = Field(pattern=f"^{SOURCE_NAME}$")
    recognise: tuple[str, ...]
    envelope: Paths = ()
    carry: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    id: Paths = ()
    revisions: bool = True
    occurrence: Paths = ()
    title: Paths = ()
    time: Paths = ()
    severity: Paths = ()
    severities: dict[str, Severity] = {}
    severity_bands: tuple[float, float, float, float] | None = None
    entities: dict[Literal["user", "host"], Paths] = {}
    link: Paths = ()
    link_template: str | None = Field(default=None, pattern=r"^https?://[^\s/{]+[/?#]\S*$")
    label: Paths = ()
    meanings: dict[str, str] = {}
    not_labels: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    no_dismissal: tuple[str, ...] = ()
    no_escalation: tuple[str, ...] = ()
    analyst: Paths = ()
    changed_by: Paths = ()
    updated: Paths = ()
    covers: Paths = ()
    follows: Paths = ()
    hide: Paths = ()
    hide_anywhere: Paths = ()
    keep: Paths = ()

    def __hash__(self) -> int:
        return id(self)

    def __eq__(self, other: object) -> bool:
        return self is other

    def level(self, text: str) -> int | None:
        """A severity from 1 (informational) to 5 (critical)."""
        return severity_on(
            None if text in self.severities else self.severity_bands, text
        ) or severity_named(self.severities.get(text, text))
