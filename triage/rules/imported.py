"""What an import of feedback did, or would do."""

from dataclasses import dataclass, field
from datetime import datetime

from triage.cases.records import Rejection
from triage.domain.decision import Move
from triage.rules.feedback_rows import FeedbackRow
from triage.rules.saving import Saved


@dataclass(frozen=True)
class Conflict:
    """A row that gives a case another verdict than a colleague did. The case goes to review."""

    id: str
    verdict: str
    colleague: str
    theirs: str


@dataclass
class Imported:
    number: int = 0
    labels: int = 0
    unchanged: int = 0
    """Labels that were there already; of an undo, those that another import also holds."""
    blank: int = 0
    """Rows with no verdict."""
    waiting: list[str] = field(default_factory=list)
    """The ids of cases that are not here yet. Their labels are applied when they arrive."""
    revised: list[str] = field(default_factory=list)
    """The ids in rows that may predate their case's last change, and label an earlier revision."""
    rules: list[Saved] = field(default_factory=list)
    """The stated ones, then the drafts by their benefit."""
    rejections: list[Rejection] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    """Of a dry run: every case whose verdict, status or escalation would move."""
    headings: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    """The heading that was taken for each role."""
    sample: list[FeedbackRow] = field(default_factory=list)

    @property
    def rejected_places(self) -> dict[str, list[str]]:
        """By cause, as one unknown word or heading can reject most rows."""
        found: dict[str, list[str]] = {}
        for rejection in self.rejections:
            found.setdefault(rejection.cause, []).append(rejection.place)
        return found


@dataclass(frozen=True)
class PastImport:
    number: int
    file: str
    analyst: str
    made_at: datetime
    undone_by: str | None
