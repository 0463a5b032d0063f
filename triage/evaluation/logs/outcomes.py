"""What counts as the outcome of a logged run: a verdict, a pass or a fail, or whatever it says."""

from array import array
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from memory.digest import digest
from triage.committee.secrets import mask_text
from triage.committee.traces import as_text
from triage.domain.task import Task
from triage.evaluation.sheet import FAILED, PASS_FAIL
from triage.evaluation.statistics import Array

MAX_OUTCOMES, MAX_OUTCOME_CHARS = 500, 80
_ANY_OTHER = "…"
_SAME = {"true": "1", "false": "0"}


def outcome_of(value: Any) -> str | None:
    """As text, in which `1`, `1.0` and `"1"` are the same."""
    if value is None or not (text := " ".join(normalize("NFC", as_text(value)).split())):
        return None
    with suppress(ValueError, OverflowError):
        if len(text) < 16 and (number := float(text)) == int(number):
            return str(int(number))
    if len(text) > MAX_OUTCOME_CHARS:
        return f"{text[:MAX_OUTCOME_CHARS]}… {digest(text)[:6]}"
    return text.lower() if text.lower() in _SAME else text


def same_outcome(first: str | None, second: str | None) -> bool:
    if first is None or second is None:
        return False
    return _SAME.get(first, first).casefold() == _SAME.get(second, second).casefold()


class Column:
    """A value for each run, kept as a number. `FAILED` stands for none."""

    def __init__(self) -> None:
        self.names: dict[Any, int] = {}
        self._codes = array("i")

    def add(self, value: Any) -> int:
        code = FAILED if value is None else self.names.setdefault(value, len(self.names))
        self._codes.append(code)
        return code

    @property
    def codes(self) -> Array:
        return np.asarray(self._codes)

    def recoded(self, codes: Sequence[int]) -> Array:
        """With a new code for each of the `names`."""
        return np.asarray(np.array([*codes, FAILED])[self.codes])

    def labels(self) -> list[str]:
        """Where the values are a name and a detail. That is added only if two share the name."""
        shared = Counter(name for name, _ in self.names)
        return [f"{n} ({detail})" if shared[n] > 1 and detail else n for n, detail in self.names]


class Chosen(NamedTuple):
    names: Sequence[str]
    choices: Array
    passed: Array | None
    """For each run 1, 0 or `FAILED`; None if nothing says what a pass is."""


class Outcomes:
    """Keeps each run's candidates, as only the whole log shows which of them to use."""

    def __init__(self, task: Task, passing: str | float | None) -> None:
        self._task, self._passing = task, outcome_of(passing)
        self._verdicts, self._answers, self._scores, self._grades = (Column() for _ in range(4))
        self.caveat: str | None = None

    def add(self, verdict: str | None, answer: Any, score: Any, passed: bool | None) -> None:
        self._verdicts.add(verdict)
        self._grades.add(passed)
        for column, name in (
            (self._answers, outcome_of(answer)),
            (self._scores, outcome_of(score)),
        ):
            is_full = len(column.names) > MAX_OUTCOMES and name not in column.names
            keep = not is_full or name is None or same_outcome(name, self._passing)
            column.add(name if keep else _ANY_OTHER)

    def chosen(self) -> Chosen:
        passed = self._passed()
        clear, answered = ((c.codes != FAILED).sum() for c in (self._verdicts, self._answers))
        if self._passing is None and clear and 2 * clear >= answered:
            places = [self._task.verdicts.index(verdict) for verdict in self._verdicts.names]
            return Chosen(self._task.verdicts, self._verdicts.recoded(places), passed)
        if passed is not None:
            return Chosen(PASS_FAIL, np.where(passed == FAILED, FAILED, 1 - passed), passed)
        column = self._scores if self._scores.names else self._answers
        names = sorted(column.names)
        return Chosen(names, column.recoded([names.index(name) for name in column.names]), None)

    def _passed(self) -> Array | None:
        if self._passing is None:
            grades = [int(passed) for passed in self._grades.names]
            return self._grades.recoded(grades) if grades else None
        for column in (self._scores, self._verdicts, self._answers, self._grades):
            matches = [int(same_outcome(outcome_of(name), self._passing)) for name in column.names]
            if any(matches):
                return column.recoded(matches)
        column = self._scores if self._scores.names else self._answers
        held = mask_text(", ".join(list(column.names)[:5]))
        self.caveat = f"No run's outcome is {self._passing!r}, so none passes. The log has {held}."
        return column.recoded([0] * len(column.names))
