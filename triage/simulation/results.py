from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from triage.committee.runner import Work

OURS = "Grayzone"


@dataclass(frozen=True)
class Point:
    labels: int
    errors: float
    missed: float
    """The errors that gave a less serious verdict than the truth."""


class Replayed(NamedTuple):
    """What became of one case. Without a `verdict`, it went to an analyst."""

    ref: str
    id: str
    title: str
    time: datetime | None
    truth: str | None
    verdict: str | None = None
    source: str | None = None

    @property
    def name(self) -> str:
        """In its history: the ref without the revision."""
        return self.ref.rpartition("@")[0]


@dataclass(frozen=True)
class Simulation:
    protocol: str
    cases: int
    reviewed: int
    errors: int
    missed: int
    curves: dict[str, list[Point]]
    """Errors against labels spent, for Grayzone and each baseline."""
    details: dict[str, int] = field(default_factory=dict)
    replayed: Sequence[Replayed] = ()
    work: Work | None = None
    """What a live committee did."""


def score(
    labels: int,
    given: Iterable[tuple[str, str | None]],
    truth: Mapping[str, str],
    verdicts: Sequence[str],
) -> Point:
    """Score (id, verdict) pairs. No verdict is an error, and for an attack a miss."""
    wrong = [(truth[case_id], verdict) for case_id, verdict in given if verdict != truth[case_id]]
    seriousness = {None: 0} | {verdict: place for place, verdict in enumerate(verdicts)}
    return Point(
        labels, len(wrong), sum(seriousness[said] < seriousness[true] for true, said in wrong)
    )
