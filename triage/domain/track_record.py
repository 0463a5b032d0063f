"""A source's checks in their order, and the bound on its error that they give.

The bound is looked at after every check, so it is a confidence sequence: a mixture of likelihood
ratios, which by Ville's inequality ever reaches 20 in at most 5% of records (Robbins, 1970).
"""

import math
from bisect import bisect_left
from dataclasses import dataclass

from triage.domain.trust import CONFIDENCE

# The errors that a good source may have, as shares of the limit, each with its part of the stake.
_HOPES = ((0.0, 0.7), (0.3, 0.15), (0.6, 0.1), (0.8, 0.05))
_PROOF = -math.log(1 - CONFIDENCE)
# Page's CUSUM, for an error that has risen tenfold. At 1%, three errors in 17 checks set it off.
_RISE, _ALARM = 10, math.log(200)
_MOST_CHECKS = 1 << 20


def evidence(errors: float, checks: float, limit: float) -> float:
    """The log of the odds against an error of `limit` or more."""
    terms = [
        math.log(stake)
        + (errors * math.log(hope) if errors else 0)
        + (checks - errors) * math.log((1 - hope * limit) / (1 - limit))
        for hope, stake in _HOPES
        if hope or not errors
    ]
    top = max(terms)
    return top + math.log(sum(math.exp(term - top) for term in terms))


def bound_of(errors: float, checks: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (low, middle) if evidence(errors, checks, middle) >= _PROOF else (middle, high)
    return high


@dataclass
class _Sums:
    weight: float = 0
    squares: float = 0
    wrong: float = 0

    def plus(self, count: int, weight: float, wrong: bool = False) -> _Sums:
        total = count * weight
        return _Sums(self.weight + total, self.squares + total * weight, self.wrong + total * wrong)

    @property
    def error(self) -> float:
        return self.wrong / self.weight if self.weight else 0

    @property
    def effective(self) -> tuple[float, float]:
        """Errors and checks of an even sample that says as much (Korn and Graubard, 1998)."""
        size = self.weight**2 / self.squares if self.weight else 0
        return self.error * size, size


class TrackRecord:
    """A check's weight is the number of decisions that it stands for."""

    def __init__(self, limit: float) -> None:
        self.limit, self.checks, self.errors = limit, 0, 0
        self._risen = min(_RISE * limit, (1 + limit) / 2)
        self._suspicion, self._weight = 0.0, 1.0
        # Since the last alarm. A long good past must not hide a source that has gone bad.
        self._recent = self._best = _Sums()

    def add(self, wrong: bool, weight: float = 1, count: int = 1) -> None:
        if not count:
            return
        self.checks, self.errors = self.checks + count, self.errors + count * wrong
        odds = self._risen / self.limit if wrong else (1 - self._risen) / (1 - self.limit)
        self._suspicion = max(self._suspicion + count * math.log(odds), 0)
        self._recent, self._weight = self._recent.plus(count, weight, wrong), weight
        if self._suspicion > _ALARM:
            self._suspicion, self._recent, self._best = 0, _Sums(), _Sums()
        elif not wrong:
            # Thinner checks, once it is trusted, take nothing from what was shown before.
            self._best = max(self._best, self._recent, key=self._evidence)

    def _evidence(self, sums: _Sums) -> float:
        return evidence(*sums.effective, self.limit)

    @property
    def bound(self) -> float:
        whole, weighted = bound_of(self.errors, self.checks), bound_of(*self._best.effective)
        return max(whole, weighted, self._recent.error)

    @property
    def is_under_limit(self) -> bool:
        return self._shows(self._best, 0)

    def _shows(self, best: _Sums, more: int) -> bool:
        whole = evidence(self.errors, self.checks + more, self.limit)
        error = self._recent.plus(more, self._weight).error
        return min(whole, self._evidence(best)) >= _PROOF and error < self.limit

    @property
    def checks_needed(self) -> int | None:
        """More like the last, with no error among them."""
        if self.is_under_limit:
            return 0
        if self.errors > 1 and self.errors > self.limit * max(self.checks, _least(self.limit)):
            return None

        def enough(count: int) -> bool:
            recent = self._recent.plus(count, self._weight)
            return self._shows(max(self._best, recent, key=self._evidence), count)

        return bisect_left(range(_MOST_CHECKS), True, key=enough)


def _least(limit: float) -> int:
    return bisect_left(range(_MOST_CHECKS), _PROOF, key=lambda count: evidence(0, count, limit))
