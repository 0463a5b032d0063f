"""Lines up the steps of one case's runs, and lists every way in which they differ."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise, starmap
from typing import Any, Literal, NamedTuple

from memory.noise import MASK, mask
from triage.domain.fields import flatten
from triage.domain.steps import Step

Sort = Literal["tool", "arguments", "result"]
Values = tuple[tuple[str, str], ...]
Rows = list[list[int | None]]
"""For each row, the place of the step that each run has in it."""

MORE = "more"
ABSENT, NOT_CALLED = "(none)", "not called"
_OWN_WORDS, _PROSE_WORDS = "(its own words)", 8
_DAY = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")
_MAX_FIELDS = 40
_BOOKKEEPING = re.compile(
    r"(?:latency|elapsed|took|duration_?ms|(?:request|trace|span|call)_?id)\w{0,8}$", re.IGNORECASE
)
_NUMBER = re.compile(r"-?\d{1,15}(?:\.\d{1,20})?")


class Call(NamedTuple):
    """A step as it is compared: without noise, and whatever the order of fields and items."""

    tool: str
    arguments: Values
    result: Values


@dataclass(frozen=True)
class Difference:
    sort: Sort
    tool: str
    field: str
    value: str
    """What the `marked` runs have: this value, or `MORE` calls or of a quantity."""
    marked: tuple[bool, ...]
    row: int
    seen: Sequence[str]
    """In words, what each run has."""
    weak: bool = False
    """Every run has its own value, so it would set any one run apart."""


def calls_of(runs: Sequence[Sequence[Step]], verdicts: Sequence[str]) -> list[list[Call]]:
    # A verdict that is handed to a tool is no evidence for itself. A mere number may be anything.
    words = "|".join(re.escape(verdict) for verdict in set(verdicts) if verdict[:2].isalpha())
    verdict = re.compile(rf"\b(?:{words or '(?!)'})\b", re.IGNORECASE)
    given = [
        [_values(step.arguments, lambda _, text: verdict.sub(MASK, text)) for step in run]
        for run in runs
    ]
    written = Counter(pair for run in given for pair in {p for values in run for p in values})

    def compared(path: str, text: str) -> tuple[str, str]:
        # An agent chooses its arguments, so what two runs agree on is neither noise nor chatter.
        if written[path, text] > 1:
            return path, text
        return path, _OWN_WORDS if text.count(" ") >= _PROSE_WORDS else _quiet(path, text)

    return [
        [
            Call(step.tool, _kept(starmap(compared, arguments)), _values(step.result, _quiet))
            for step, arguments in zip(run, own, strict=True)
        ]
        for run, own in zip(runs, given, strict=True)
    ]


def _quiet(path: str, text: str) -> str:
    """A moment is noise, but a day is something to ask for or to be told."""
    return text if _DAY.fullmatch(text) else mask(path, text)


def _kept(values: Iterable[tuple[str, str]]) -> Values:
    return tuple(sorted(pair for pair in values if pair[1] != MASK))


def _values(value: Any, read: Callable[[str, str], str]) -> Values:
    by_path = defaultdict(list)
    for path, text in flatten(value):
        if not _BOOKKEEPING.search(path):
            by_path[path].append(read(path, text))
    return _kept((path, ", ".join(sorted(texts))) for path, texts in by_path.items())


def line_up(runs: Sequence[Sequence[Call]]) -> Rows:
    """Each run is matched with the rows so far: first by whole calls, then by tools alone."""
    rows: Rows = []
    heads: list[Call] = []
    for number, run in enumerate(runs):
        merged = []
        for row, place in _paired(heads, run):
            before = [None] * number if row is None else rows[row]
            merged.append((run[place or 0] if row is None else heads[row], [*before, place]))
        heads, rows = [head for head, _ in merged], [row for _, row in merged]
    return rows


def _paired(
    old: Sequence[Call], new: Sequence[Call], parts: int = 2, start: tuple[int, int] = (0, 0)
) -> Iterator[tuple[int | None, int | None]]:
    first, second = ([call[:parts] for call in calls] for calls in (old, new))
    for how, a, a_end, b, b_end in SequenceMatcher(
        None, first, second, autojunk=False
    ).get_opcodes():
        rows = range(start[0] + a, start[0] + a_end)
        places = range(start[1] + b, start[1] + b_end)
        if how == "equal":
            yield from zip(rows, places, strict=True)
        elif how == "replace" and parts > 1:
            yield from _paired(old[a:a_end], new[b:b_end], 1, (rows[0], places[0]))
        else:
            yield from ((row, None) for row in rows)
            yield from ((None, place) for place in places)


def differences(runs: Sequence[Sequence[Call]], rows: Rows) -> list[Difference]:
    """In the order in which they arise."""
    by_tool: dict[str, list[list[tuple[int, Call]]]] = defaultdict(lambda: [[] for _ in runs])
    for row, places in enumerate(rows):
        for number, place in enumerate(places):
            if place is not None:
                by_tool[(call := runs[number][place]).tool][number].append((row, call))
    found = [
        difference
        for tool, made in by_tool.items()
        for find in (_other_calls, _other_arguments, _other_results)
        for difference in find(tool, made)
    ]
    return sorted(found, key=lambda difference: difference.row)


_Made = list[list[tuple[int, Call]]]
"""For each run, its calls of one tool, with their rows."""


def _other_calls(tool: str, made: _Made) -> Iterator[Difference]:
    counts = [len(calls) for calls in made]
    words = {0: NOT_CALLED, 1: "called once"}
    seen = [words.get(count, f"called {count} times") for count in counts]
    for fewer in sorted(set(counts))[:-1]:
        # The extra call is the first that stands in a row where the other runs have none.
        shared = {row for calls in made if len(calls) <= fewer for row, _ in calls}
        rows = [[row for row, _ in calls] for calls in made if len(calls) > fewer]
        row = min(next((r for r in own if r not in shared), own[fewer]) for own in rows)
        yield Difference("tool", tool, "", MORE, tuple(n > fewer for n in counts), row, seen)


def _other_arguments(tool: str, made: _Made) -> Iterator[Difference]:
    given = [[(row, dict(call.arguments)) for row, call in calls] for calls in made]
    for field in sorted({field for calls in given for _, values in calls for field in values}):
        # Reversed, so that each value keeps the row of its first use.
        used = [{values.get(field, ABSENT): row for row, values in calls[::-1]} for calls in given]
        callers = [set(values) for values in used if values]
        shared = set.intersection(*callers)
        weak = len(callers) > 2 and len(set(map(frozenset, callers))) == len(callers)
        for value in sorted(set.union(*callers) - shared)[:_MAX_FIELDS]:
            theirs = set.union(*(values for values in callers if value in values))
            # With nothing in its place, it is one call more, which `_other_calls` finds.
            if any(values - theirs for values in callers):
                marked = tuple(value in values for values in used)
                row = min(values[value] for values in used if value in values)
                seen = [value if value in values else _instead(values, theirs) for values in used]
                yield Difference("arguments", tool, field, value, marked, row, seen, weak)


def _instead(values: dict[str, int], theirs: set[str]) -> str:
    """The first value that a run used, and that those with which it is compared did not."""
    order = sorted(values, key=lambda value: (value in theirs, values[value]))
    return order[0] if order else NOT_CALLED


def _other_results(tool: str, made: _Made) -> Iterator[Difference]:
    same_call: dict[tuple[Values, int], dict[int, tuple[int, Values]]] = defaultdict(dict)
    for number, calls in enumerate(made):
        repeats: Counter[Values] = Counter()
        for row, call in calls:
            if any(text == _OWN_WORDS for _, text in call.arguments):
                continue
            repeats[call.arguments] += 1
            same_call[call.arguments, repeats[call.arguments]][number] = (row, call.result)
    for got in same_call.values():
        if len({result for _, result in got.values()}) < 2:
            continue
        row, results = min(r for r, _ in got.values()), {n: dict(r) for n, (_, r) in got.items()}
        fields = sorted({field for result in results.values() for field in result})
        varying = [f for f in fields if len({result.get(f) for result in results.values()}) > 1]
        for field in varying[:_MAX_FIELDS]:
            values = {n: result.get(field, ABSENT) for n, result in results.items()}
            seen = [values.get(number, "no such call") for number in range(len(made))]
            weak = len(set(values.values())) == len(values) > 2
            for value, holders in _groups(values):
                marked = tuple(number in holders for number in range(len(made)))
                yield Difference("result", tool, field, value, marked, row, seen, weak)


def _groups(values: dict[int, str]) -> Iterator[tuple[str, set[int]]]:
    """The runs with each value; for a quantity, those above each cut."""
    distinct = set(values.values())
    if all(map(_NUMBER.fullmatch, distinct)):
        for cut, _ in pairwise(sorted(set(map(float, distinct)))):
            yield MORE, {number for number, value in values.items() if float(value) > cut}
    else:
        for one in sorted(distinct):
            yield one, {number for number, value in values.items() if value == one}
