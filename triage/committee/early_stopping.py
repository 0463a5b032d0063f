"""When to stop asking: once this committee's record says that a split has become unlikely."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from memory.digest import digest
from memory.noise import mask
from triage.committee.ballots import Poll
from triage.store import upsert
from triage.store.tables import split_records

UNLIKELY = 0.15
CALM_KIND = 0.1
# This share of ballots is always run to the end, so that the record stays current.
EXPLORE = 0.05
_BALLOTS_REMEMBERED, _KINDS_REMEMBERED = 200, 5000


class EarlyStopping:
    """Counts how often votes that agreed at first went on to split, and which kinds split."""

    def __init__(self, connection: Connection, panel: str) -> None:
        query = select(split_records.c.record).where(split_records.c.panel == panel)
        self._panel = panel
        self._record: dict[str, list[float]] = connection.scalar(query) or {}

    def enough(self, poll: Poll, verdict: str, runs: int, votes: int) -> bool:
        """Whether `votes` votes for `verdict`, from `runs` runs of each member, will do."""
        if votes < 2 or int(poll.key[:4], 16) < EXPLORE * 16**4:
            return False
        late, seen = self._record.get(f"{runs} {verdict}", (0, 0))
        # The two extra splits stand for ignorance: a new committee is asked in full.
        if (late + 2) / (seen + 2) >= UNLIKELY:
            return False
        splits, ballots = self._record.get(_kind(poll), (0, 0))
        # Attacks hide among the kinds that split, so their dismissals are asked in full too.
        return verdict != poll.question.task.dismissal or splits <= CALM_KIND * ballots

    def note(self, poll: Poll, verdict: str, agreed_after: Sequence[int], split: bool) -> None:
        """Record a ballot. `agreed_after` has the runs after which it agreed and went on."""
        for key in (_kind(poll), *(f"{runs} {verdict}" for runs in agreed_after)):
            splits, seen = self._record.pop(key, (0, 0))
            fade = min(1, _BALLOTS_REMEMBERED / (seen + 1))
            self._record[key] = [(splits + split) * fade, (seen + 1) * fade]

    def save(self, connection: Connection) -> None:
        recent = dict(list(self._record.items())[-_KINDS_REMEMBERED:])
        upsert(connection, split_records, [{"panel": self._panel, "record": recent}], ["record"])


def _kind(poll: Poll) -> str:
    return digest(mask("", poll.question.case.title))
