"""Labelled cases, filed by pattern."""

from collections import defaultdict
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


class Precedents:
    """A set of precedents that takes one label at a time, without a rebuild."""

    def __init__(self) -> None:
        self._by_pattern: dict[str, dict[int, Precedent]] = defaultdict(dict)
        self.shelves: dict[str | None, Shelf] = defaultdict(Shelf)

    def put(self, precedent: Precedent) -> None:
        """Add a precedent, in place of any earlier one for its case. Oldest first."""
        self._by_pattern[precedent.pattern.key].pop(precedent.case, None)
        self._by_pattern[precedent.pattern.key][precedent.case] = precedent
        self.shelves[precedent.verdict].add(precedent.pattern)

    def newest(self, pattern_key: str, limit: int) -> list[Precedent]:
        """The latest labels on a pattern, newest first."""
        return list(islice(reversed(self._by_pattern.get(pattern_key, {}).values()), limit))
