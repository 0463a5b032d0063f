"""What a source of decisions has earned, and where drift has suspended that."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

lazy from scipy.special import betaincinv

from triage.domain.wording import counted

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Trust:
    source: str
    verdict: str
    checks: int
    errors: int
    bound: float
    """With 95% confidence, however often it is looked at, the error is at most this."""
    limit: float
    trusted: bool
    replayed: int = 0
    """Those of the checks that a replay of history gave."""
    checks_needed: int | None = 0
    """If they find no error. None where its errors are over the limit."""
    days_needed: int | None = 0
    """If each day's allowance is answered, after the sources that come before it."""

    @property
    def standing(self) -> str:
        if self.trusted or self.bound >= self.limit:
            return "settled" if self.trusted else "provisional"
        return "provisional, until it is seen to catch an attack"

    @property
    def outlook(self) -> str:
        if self.checks_needed is None:
            return "provisional: its errors are over the limit"
        if not self.checks_needed:
            return self.standing
        days = f", or {counted(self.days_needed, 'day')}" if self.days_needed else ""
        return f"provisional for {counted(self.checks_needed, 'more check')}{days}"


@dataclass(frozen=True)
class Doubt:
    """Where drift has suspended trust: for cases since a moment, by source or by title."""

    since: float = 0
    sources: Sequence[str] = ()
    """Each is a source and a verdict, such as `committee benign`."""
    titles: Sequence[str] = ()
    raised_at: float | None = None
    """A case that arrives later is covered, whatever time it claims."""

    def suspends(
        self, trusted: Collection[tuple[str, str]], title: str, moment: float, added: float
    ) -> list[tuple[str, str]]:
        """Those of the trusted sources and verdicts that it covers for one case."""
        if moment < self.since and (self.raised_at is None or added < self.raised_at):
            return []
        return [pair for pair in trusted if " ".join(pair) in self.sources or title in self.titles]


def error_bound(errors: float, checks: float) -> float:
    """The exact (Clopper-Pearson) one-sided upper bound."""
    if errors >= checks:
        return 1.0

    return float(betaincinv(errors + 1, checks - errors, CONFIDENCE))
