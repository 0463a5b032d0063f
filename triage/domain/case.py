"""A case: its identity, and the evidence that is judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from triage.domain.errors import InputError
from triage.domain.fields import Field, flatten, storable
lazy from memory.pattern import Pattern, gist, pattern_of

_HEADLINE_CHARS = 100


class UnknownCase(InputError):
    pass


@dataclass(frozen=True)
class Case:
    id: str
    source: str
    title: str
    time: datetime | None
    content: dict[str, Any]
    """The record without its id, title, time and dispositions."""
    content_hash: str
    revision: int = 1
    severity: int | None = None
    """From 1 (informational) to 5 (critical)."""
    set_aside: Sequence[Field] = ()
    """Kept from prompts, as it may be someone's verdict; but it may also be evidence."""

    @property
    def ref(self) -> str:
        return reference(self.source, self.id, self.revision)

    @property
    def fields(self) -> list[Field]:
        return flatten(self.content)

    @property
    def pattern(self) -> Pattern:
        return pattern_of(self.title, flatten(self.content, numbered=True), self.set_aside)

    @property
    def gist(self) -> str:
        return storable(gist(self.title, flatten(self.content, numbered=True)))


def headline(content: dict[str, Any]) -> str:
    """What stands in for a missing title: the start of the longest text."""
    text = " ".join(max((value for _, value in flatten(content)), key=len, default="").split())
    return text if len(text) <= _HEADLINE_CHARS else text[:_HEADLINE_CHARS] + "…"


def reference(source: str, case_id: str, revision: int) -> str:
    """A name for exactly one revision of one case."""
    return f"{source}:{case_id}@{revision}"
