"""A draft's condition: what its commented cases share, and cases labelled otherwise lack."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from memory.candidates import Candidate, Form, candidates
from memory.lists import Lists
from memory.proposals import MAX_TESTS
from memory.terms import words_in
from triage.domain.rule import MAX_RULE_CHARS
from triage.rules.examples import Example

_MAX_KINDS = 4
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
        chosen += self._named(shared, comments, chosen[0][0].value if chosen else "")
        if not chosen and len(rows) > 1:
            # What cases of several kinds share by chance is no reason.
            chosen = [
                e for e in shared if e[0].form <= Form.EQUAL and 2 * len(e[1]) <= len(self._cases)
            ]
            chosen = sorted(chosen, key=lambda entry: len(entry[1]))[:1]
        while chosen and (left := self._contrary.intersection(*(passed for _, passed in chosen))):
            best = min(shared, key=lambda entry: len(left & entry[1]))
            if len(chosen) == MAX_TESTS or left <= best[1]:
                return None
            chosen.append(best)
        return " and ".join(test.test for test, _ in chosen) or None

    @staticmethod
    def _named(shared: list[_Passed], comments: str, title: str) -> list[_Passed]:
        """The test on what the analyst spoke of, so that the rule is no wider than their words."""
        said, comments = words_in(comments) - words_in(title), comments.lower()

        def strength(test: Candidate) -> int:
            value = test.value.lower().removeprefix("@")
            if (
                test.form in (Form.TITLE, Form.THRESHOLD)
                or value in title.lower()
                or len(value) < 3
            ):
                return 0
            whole = re.search(rf"(?<![\w.-]){re.escape(value)}(?![\w-]|\.\w)", comments)
            if test.form == Form.WORD:
                return int(value in said and len(value) > 3)
            return 2 if whole else int(any(len(word) > 3 for word in words_in(value) & said))

        best = sorted(shared, key=lambda entry: (-strength(entry[0]), len(entry[1])))
        return [entry for entry in best[:1] if strength(entry[0])]
