"""Where the runs of one case part: the first difference in their steps that splits the verdicts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Protocol

from triage.committee.step_differences import NOT_CALLED, Difference, calls_of, differences, line_up
from triage.committee.traces import as_text
from triage.domain.steps import Step, Trace

JUDGEMENT, UNEXPLAINED = "judgement", "unexplained"
_HEADLINES = {
    "tool": "Another tool: {tool} is called or skipped",
    "arguments": "Other arguments to {tool}",
    "result": "Another result from the same call of {tool}",
    JUDGEMENT: "The same evidence, judged differently",
    UNEXPLAINED: "The steps differ, but no one difference separates the verdicts",
}
# Of the squared correlation with the verdict: all runs fit, or all but one of six or more.
SEPARATES, _PERFECT = 0.5, 0.999
_MAX_FINDINGS, _MAX_ROWS, _MAX_CHARS = 4, 60, 240
_MAX_RUNS_SHOWN = 8


class Voted(Protocol):
    @property
    def member(self) -> str: ...
    @property
    def run(self) -> int: ...
    @property
    def verdict(self) -> str | None: ...
    @property
    def trace(self) -> Trace: ...


@dataclass(frozen=True)
class Finding:
    sort: str
    """`tool`, `arguments`, `result`, `judgement` or `unexplained`."""
    tool: str | None
    field: str | None
    step: int | None
    """Its row among the lined-up steps, from 1."""
    headline: str
    sides: dict[str, str]
    """For each verdict, what its runs have."""


@dataclass(frozen=True)
class Column:
    name: str
    verdict: str
    url: str | None


@dataclass(frozen=True)
class Cell:
    tool: str
    arguments: str
    result: str
    user_said: str


@dataclass(frozen=True)
class Parting:
    member: str | None
    """None where members differ from each other, and none from itself."""
    findings: list[Finding]
    """The first is where they part. Any others separate the verdicts too."""
    columns: list[Column]
    rows: list[tuple[int, list[Cell | None]]]
    """The lined-up steps, each with its number; of long runs, those around the first finding."""


def headline(sort: str, tool: str | None) -> str:
    return _HEADLINES[sort].format(tool=tool)


def correlation(marked: Sequence[bool], side: Sequence[bool]) -> float:
    """The phi coefficient of two splits of the same runs."""
    runs, first, second = len(side), sum(marked), sum(side)
    both = sum(a and b for a, b in zip(marked, side, strict=True))
    spread = first * (runs - first) * second * (runs - second)
    return float((runs * both - first * second) / spread**0.5) if spread else 0.0


class Runs:
    """Votes on one case that have differing verdicts, in the order of the task's `verdicts`."""

    def __init__(self, member: str | None, votes: Sequence[Voted], verdicts: Sequence[str]) -> None:
        self.member = member
        self.votes = sorted(votes, key=lambda vote: verdicts.index(vote.verdict or ""))
        self.verdicts = [vote.verdict or "" for vote in self.votes]
        self.side = tuple(verdict != self.verdicts[0] for verdict in self.verdicts)
        self._calls = calls_of([vote.trace.steps or () for vote in self.votes], self.verdicts)
        self._rows = line_up(self._calls)
        self.differences = differences(self._calls, self._rows)

    @cached_property
    def alike(self) -> tuple[int, int] | None:
        """Two runs that had the same calls and results, in any order, and differ in verdict."""
        first: dict[frozenset[object], int] = {}
        for number, calls in enumerate(self._calls):
            if not self.votes[number].trace.left_out:
                twin = first.setdefault(frozenset(calls), number)
                if self.verdicts[twin] != self.verdicts[number]:
                    return twin, number
        return None

    def strength(self, difference: Difference) -> float:
        return correlation(difference.marked, self.side) ** 2

    def separating(self) -> list[Difference]:
        """One for each sort and tool: the clean ones first, and then in the order of the steps."""
        found = [d for d in self.differences if self.strength(d) >= SEPARATES]
        # Where two fields tell of one event, the one that the more runs share is the plainer.
        found.sort(key=lambda d: (d.weak, self.strength(d) < _PERFECT, d.row, len(set(d.seen))))
        return _firsts(found)

    def parting(self, causes: Collection[Difference] = ()) -> Parting:
        """`causes` are known from other cases to matter, so they go before what may be chance."""
        found = [self._finding(d) for d in _firsts([*causes, *self.separating()])]
        if self.alike and not causes:
            names = {self.verdicts[n]: self._name(n) for n in self.alike}
            found.insert(0, Finding(JUDGEMENT, None, None, None, headline(JUDGEMENT, None), names))
        found = found or [Finding(UNEXPLAINED, None, None, None, headline(UNEXPLAINED, None), {})]
        shown = self._shown()
        start = max(min((found[0].step or 0) - _MAX_ROWS // 2, len(self._rows) - _MAX_ROWS), 0)
        rows = [
            (number, [self._cell(n, places[n]) for n in shown])
            for number, places in enumerate(self._rows[start : start + _MAX_ROWS], start + 1)
        ]
        columns = [Column(self._name(n), self.verdicts[n], self.votes[n].trace.url) for n in shown]
        return Parting(self.member, found[:_MAX_FINDINGS], columns, rows)

    def _name(self, number: int) -> str:
        vote = self.votes[number]
        return f"run {vote.run}" if self.member else f"{vote.member}, run {vote.run}"

    def _shown(self) -> list[int]:
        """Of many runs, as many for one verdict as for another."""
        turns = sorted(
            range(len(self.votes)), key=lambda n: n - self.verdicts.index(self.verdicts[n])
        )
        return sorted(turns[:_MAX_RUNS_SHOWN])

    def _finding(self, found: Difference) -> Finding:
        sides: dict[str, dict[str, None]] = {}
        for number, seen in enumerate(found.seen):
            if found.sort == "tool" and seen == NOT_CALLED:
                seen += self._instead(number, found)
            sides.setdefault(self.verdicts[number], {})[seen] = None
        return Finding(
            found.sort,
            found.tool,
            found.field or None,
            found.row + 1,
            headline(found.sort, found.tool),
            {verdict: _clipped(" | ".join(seen)) for verdict, seen in sides.items()},
        )

    def _instead(self, number: int, found: Difference) -> str:
        """What a run did after the last step that it shared with those that made the call."""
        place = None
        for row, places in reversed([*enumerate(self._rows)]):
            if places[number] is None:
                continue
            if row < found.row and any(p is not None for p in compress(places, found.marked)):
                break
            place = places[number]
        if place is not None:
            return f" (goes on to {self._calls[number][place].tool})"
        return " (stops there)" if self._calls[number] else " (nor any other tool)"

    def _cell(self, number: int, place: int | None) -> Cell | None:
        if place is None:
            return None
        step: Step = (self.votes[number].trace.steps or ())[place]
        return Cell(step.tool, *map(_clipped, (step.arguments, step.result, step.user_said)))


def _firsts(found: Sequence[Difference]) -> list[Difference]:
    firsts: dict[tuple[str, str], Difference] = {}
    for difference in found:
        firsts.setdefault((difference.sort, difference.tool), difference)
    return list(firsts.values())


def _clipped(value: object) -> str:
    text = "" if value is None else as_text(value)
    return text if len(text) <= _MAX_CHARS else text[:_MAX_CHARS] + "…"


def flipping_runs(votes: Sequence[Voted], verdicts: Sequence[str]) -> list[Runs]:
    """For each member that flips on this case, and tells of its steps."""
    by_member: dict[str, list[Voted]] = {}
    for vote in votes:
        if vote.verdict in verdicts:
            by_member.setdefault(vote.member, []).append(vote)
    return [
        Runs(member, own, verdicts)
        for member, own in by_member.items()
        if len({v.verdict for v in own}) > 1 and any(v.trace.steps is not None for v in own)
    ]


def partings(votes: Sequence[Voted], verdicts: Sequence[str]) -> list[Parting]:
    """Of the members that flip; if none does, of those that differ from each other."""
    told = [vote for vote in votes if vote.verdict in verdicts and vote.trace.steps is not None]
    found = flipping_runs(votes, verdicts)
    if not found and len({vote.verdict for vote in told}) > 1:
        found = [Runs(None, told, verdicts)]
    return [runs.parting() for runs in found]
