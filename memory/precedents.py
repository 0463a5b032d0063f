"""Labelled cases, filed by pattern."""

from collections import defaultdict
from dataclasses import dataclass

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


class Precedents:
    """A set of precedents that takes one label at a time, without a rebuild."""

    def __init__(self) -> None:
        self._by_pattern: dict[str, dict[int, Precedent]] = defaultdict(dict)
        self.shelves: dict[str | None, Shelf] = defaultdict(Shelf)
        self.changes = 0

    def put(self, precedent: Precedent) -> None:
        """Add a precedent, in place of any earlier one for its case. Oldest first."""
        self.drop(precedent.case, precedent.pattern.key)
        self._by_pattern[precedent.pattern.key][precedent.case] = precedent
        self.shelves[precedent.verdict].add(precedent.pattern)

    def drop(self, case: int, pattern_key: str) -> None:
        self._by_pattern[pattern_key].pop(case, None)
        self.changes += 1

    def newest(self, pattern_key: str, limit: int) -> list[Precedent]:
        """The latest labels on a pattern, newest first."""
        labels = reversed(self._by_pattern.get(pattern_key, {}).values())
        return [label for label, _ in zip(labels, range(limit), strict=False)]
