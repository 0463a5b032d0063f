"""Everything that a member is shown about one case. Credentials are masked on the way in."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import orjson

from memory.digest import digest
from memory.semantic import BookRule
from triage.committee.secrets import mask_known, mask_secrets, mask_text
from triage.domain.case import Case
from triage.domain.differences import Difference, differences
from triage.domain.fields import Field, flatten
from triage.domain.task import Task


@dataclass(frozen=True)
class Shown:
    id: str
    title: str
    time: str | None
    content: dict[str, Any]
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """What was masked, so that it is masked in the rest of the prompt too."""

    @classmethod
    def of(cls, case: Case) -> Shown:
        time = case.time.isoformat() if case.time else None
        parts = {"id": case.id, "title": case.title, "content": case.content}
        masked, secrets = mask_secrets(parts)
        return cls(**masked, time=time, secrets=secrets)

    def without(self, secrets: frozenset[str]) -> Shown:
        parts = {"id": self.id, "title": self.title, "content": self.content}
        masked = mask_known(parts, secrets - self.secrets)
        return replace(self, **masked, secrets=secrets)

    @cached_property
    def fields(self) -> list[Field]:
        heading = flatten({"title": self.title, "time": self.time})
        return flatten(self.content, into=heading, numbered=True)

    def as_json(self) -> dict[str, Any]:
        return {"id": self.id, "title": self.title, "time": self.time, "content": self.content}


@dataclass(frozen=True)
class Example:
    """A precedent, as a prompt has it."""

    case_pk: int
    case: Shown
    verdict: str
    reason: str
    similarity: float


@dataclass(frozen=True, eq=False)
class Question:
    task: Task
    case: Shown
    rules: Sequence[BookRule] = ()
    precedents: Sequence[Example] = ()
    """Nearest first."""
    related: Sequence[str] = ()
    context: Sequence[str] = ()
    """The rows of the team's lists that the case names."""

    def __post_init__(self) -> None:
        secrets = self.case.secrets.union(*(p.case.secrets for p in self.precedents))
        precedents = [
            replace(p, case=p.case.without(secrets), reason=mask_text(p.reason, secrets))
            for p in self.precedents
        ]
        object.__setattr__(self, "case", self.case.without(secrets))
        object.__setattr__(self, "precedents", precedents)
        object.__setattr__(self, "context", [mask_text(line, secrets) for line in self.context])

    @cached_property
    def related_lines(self) -> list[str]:
        return [mask_text(line, self.case.secrets) for line in self.related]

    @cached_property
    def contrasts(self) -> list[tuple[Example, list[Difference]]]:
        """Each precedent, with how the case differs from it."""
        return [(p, differences(self.case.fields, p.case.fields)) for p in self.precedents]

    @property
    def rule_lines(self) -> list[str]:
        return [
            r.text + (f" (Where this applies: {r.verdict}.)" if r.verdict else "")
            for r in self.rules
        ]

    def as_json(self) -> dict[str, Any]:
        """What a user's own agent receives."""
        return {
            "task": {"instructions": self.task.instructions, "verdicts": self.task.verdicts},
            "case": self.case.as_json(),
            "related": self.related_lines,
            **({"context": self.context} if self.context else {}),
            "rules": [
                {"id": r.number, "version": r.version, "text": r.text, "verdict": r.verdict}
                for r in self.rules
            ],
            "precedents": [
                {
                    "case": p.case.as_json(),
                    "verdict": p.verdict,
                    "reason": p.reason,
                    "differences": [difference._asdict() for difference in changed],
                }
                for p, changed in self.contrasts
            ],
        }

    @cached_property
    def json(self) -> bytes:
        return orjson.dumps(self.as_json())

    @cached_property
    def key(self) -> str:
        # A rule's new version may only link more cases, which is no reason to ask again.
        asked = self.as_json() | {"rules": self.rule_lines}
        return digest(self.task.subject, orjson.dumps(asked).decode())
