"""A draft's condition: what its commented cases share, and cases labelled otherwise lack."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from memory.candidates import Candidate, Form, candidates, is_quantity
from memory.conditions import parse
from memory.lists import Lists
from memory.proposals import MAX_TESTS
from memory.terms import words_in
from triage.domain.rule import MAX_RULE_CHARS
from triage.pipeline.entities import entities
from triage.rules.examples import Example

_MAX_KINDS = 4
_SIGNS = {
    "<": "(?:fewer|less) than|under|below",
    "<=": "at most|up to",
    ">": "more than|over|above",
    ">=": "at least",
}
_LIMIT = re.compile(rf"\b({'|'.join(_SIGNS.values())}) (\d{{1,9}})\b")
_Passed = tuple[Candidate, frozenset[int]]


class Conditions:
    """For drafts of one verdict."""

    def __init__(
        self,
        cases: Sequence[Example],
        commented: Collection[int],
        verdict: str,
        dismissing: bool,
        lists: Lists,
    ) -> None:
        """`commented` has the pks of all the cases that will be asked about."""
        self._cases, self._rows = cases, {case.pk: row for row, case in enumerate(cases)}
        self._dismissing = dismissing
        self._contrary = frozenset(row for row, case in enumerate(cases) if case.label != verdict)
        wanted = {self._rows[pk] for pk in commented if pk in self._rows}
        found = candidates([case.fields for case in cases], dismissing, 1, lists)
        self._tests = [
            (test, rows)
            for test in sorted(found, key=lambda test: (test.form, len(test.test)))
            if test.form < Form.UNEQUAL and wanted & (rows := frozenset(test.rows.tolist()))
        ]

    def of(self, case_pks: Collection[int], comments: str) -> str | None:
        """None if no short condition tells them from the cases that are labelled otherwise."""
        rows = {self._rows[pk] for pk in case_pks if pk in self._rows} - self._contrary
        by_title = defaultdict(set)
        for row in sorted(rows):
            by_title[dict(self._cases[row].fields).get("title")].add(row)
        if not rows or (shared := self._conjunction(rows, comments)) or len(by_title) > _MAX_KINDS:
            return shared if rows else None
        parts = [self._conjunction(same, comments) for same in by_title.values()]
        when = " or ".join(f"({part})" if " and " in part else part for part in filter(None, parts))
        return when if all(parts) and len(when) <= MAX_RULE_CHARS else None

    def _conjunction(self, rows: set[int], comments: str) -> str | None:
        shared = [(test, passed) for test, passed in self._tests if rows <= passed]
        chosen = [entry for entry in shared if entry[0].form == Form.TITLE][:1]
        title = chosen[0][0].value if chosen else ""
        # Among equally good tests, one on what the analyst spoke of.
        shared.sort(
            key=lambda entry: (
                -_named(entry[0], comments, title),
                len(entry[1]) * bool(_named(entry[0], comments, title)),
            )
        )
        narrower = self._limit(rows, comments) or [
            e for e in shared[:1] if _named(e[0], comments, title)
        ]
        if not narrower and (self._dismissing or not chosen) and (chosen or len(rows) > 1):
            # A comment is about someone or something, and a dismissal must go no further.
            whose = (
                e
                for e in shared
                if e[0].form in (Form.EQUAL, Form.LISTED, Form.NETWORK)
                and self._is_entity(e[0], min(rows))
            )
            narrower = sorted(whose, key=lambda entry: len(entry[1]))[:1]
        chosen += narrower
        while chosen and (left := self._contrary.intersection(*(passed for _, passed in chosen))):
            best = min(shared, key=lambda entry: len(left & entry[1]))
            if len(chosen) == MAX_TESTS or left <= best[1]:
                return None
            chosen.append(best)
        return " and ".join(test.test for test, _ in chosen) or None

    def _is_entity(self, test: Candidate, row: int) -> bool:
        return bool(
            entities([field for field in self._cases[row].fields if field[0] == test.field], {})
        )

    def _limit(self, rows: set[int], comments: str) -> list[_Passed]:
        """For `fewer than 5`: the quantity that is so in these cases, and in fewest others."""
        if not (said := _LIMIT.search(comments.lower())):
            return []
        sign, found = next(sign for sign in _SIGNS if re.fullmatch(_SIGNS[sign], said[1])), []
        for path, value in self._cases[min(rows)].fields:
            if value.isdigit() and is_quantity(path, value) and re.fullmatch(r"[\w.]+", path):
                holds = parse(test := f"{path} {sign} {said[2]}", True)
                passed = frozenset(n for n, case in enumerate(self._cases) if holds(case.facts))
                found += [
                    (Candidate(Form.THRESHOLD, path, said[2], test, np.zeros(0, np.int32)), passed)
                ] * (rows <= passed)
        return sorted(found, key=lambda entry: len(entry[1]))[:1]


def _named(test: Candidate, comments: str, title: str) -> int:
    """2 if the comments have its value, and 1 if a word of it. The title's words do not count."""
    value, said = test.value.lower().removeprefix("@"), words_in(comments) - words_in(title)
    if test.form in (Form.TITLE, Form.THRESHOLD) or value in title.lower() or len(value) < 3:
        return 0
    if test.form == Form.WORD:
        return int(value in said and len(value) > 3)
    whole = re.search(rf"(?<![\w.-]){re.escape(value)}(?![\w-]|\.\w)", comments.lower())
    return 2 if whole else int(any(len(word) > 3 for word in words_in(value) & said))
