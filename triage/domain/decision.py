"""A case's current verdict, status and reason, as users see them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple


@dataclass(frozen=True)
class Decision:
    id: str
    verdict: str | None
    status: str
    lane: str | None
    decided_by: str | None
    reason: str
    title: str
    time: datetime | None
    source: str
    revision: int
    ref: str
    """Names this very revision, wherever an id is taken."""
    serial: int
    """Its place in the order of adding."""
    severity: str | None
    cursor: int = field(compare=False)
    """Its place in the order of changing."""
    code: str
    """The reason, for programs."""


def blinded(decision: Decision) -> Decision:
    """A spot check is asked blind."""
    return (
        replace(decision, verdict=None, decided_by=None)
        if decision.lane == "spot-check"
        else decision
    )


class Standing(NamedTuple):
    verdict: str | None
    status: str
    lane: str | None
    escalated: bool

    @property
    def waits(self) -> bool:
        return self.status in ("pending", "review")

    def blinded(self, dismissal: str) -> Standing:
        return self._replace(verdict=None) if can_wait_for_check(self, dismissal) else self

    def __str__(self) -> str:
        if self.lane == "spot-check":
            return "spot check"
        return ", ".join(filter(None, [self.verdict, self.status, "escalated" * self.escalated]))


def can_wait_for_check(case: Decision | Standing, dismissal: str) -> bool:
    """An attack cannot wait for its spot check, so only a dismissal is always kept secret."""
    return case.lane == "spot-check" and case.verdict == dismissal


@dataclass(frozen=True)
class Move:
    """A case whose verdict, status or escalation a change has moved."""

    id: str
    ref: str
    title: str
    before: Standing
    after: Standing

    @property
    def leaves_escalations(self) -> bool:
        return self.before.escalated and not self.after.escalated

    def dismisses_attack(self, dismissal: str) -> bool:
        """It was taken for an attack, if only as the best guess, and now waits for nobody."""
        was_attack = self.before.verdict not in (None, dismissal)
        dismissed = (dismissal, None) if self.after.lane == "spot-check" else (dismissal,)
        return was_attack and self.after.verdict in dismissed and self.after.lane != "disagreement"


def grouped(moves: Iterable[Move]) -> dict[str, list[str]]:
    """The ids of the cases that make each move, under a line that describes it."""
    found: dict[str, list[str]] = {}
    for move in moves:
        line = f"{'Leaves Escalations: ' * move.leaves_escalations}{move.before} → {move.after}"
        found.setdefault(line, []).append(move.id)
    return found
