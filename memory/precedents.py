"""Labelled cases, filed by pattern."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

from memory.pattern import Pattern
from memory.shelf import Shelf


@dataclass(frozen=True)
class Precedent:
    case: int
    verdict: str | None
    """None while the label is in dispute: it then supports nothing and contradicts everything."""
    order: int
    """Higher for a newer label."""
    pattern: Pattern
    related: Collection[str] = ()
    """The kinds of related alert that the analyst could see."""


class Precedents:
    """A set of precedents that takes one label at a time, without a rebuild."""

    def __init__(self) -> None:
        self._by_pattern: dict[str, dict[int, Precedent]] = defaultdict(dict)
        self._beside: dict[str, dict[str, int]] = defaultdict(dict)
        self.shelves: dict[str | None, Shelf] = defaultdict(Shelf)

    def put(self, precedent: Precedent) -> None:
        """Add a precedent, in place of any earlier one for its case. Oldest first."""
        self._by_pattern[precedent.pattern.key].pop(precedent.case, None)
        self._by_pattern[precedent.pattern.key][precedent.case] = precedent
        for kind in precedent.related:
            self._beside[precedent.pattern.key][kind] = precedent.case
        self.shelves[precedent.verdict].add(precedent.pattern)

    def related_kinds(self, pattern_key: str, verdict: str) -> set[str]:
        """The kinds of related alert beside which a pattern's newest label is this verdict."""
        labels, beside = self._by_pattern[pattern_key], self._beside.get(pattern_key, {})
        return {kind for kind, case in beside.items() if labels[case].verdict == verdict}

    def newest(self, pattern_key: str, limit: int) -> list[Precedent]:
        """The latest labels on a pattern, newest first."""
        return list(islice(reversed(self._by_pattern.get(pattern_key, {}).values()), limit))
