"""Does a case repeat labelled cases closely enough to take their verdict?

Three tests, the most specific first: twins, variants of the same kind, and an attack's command.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from memory.pattern import Pattern, Shape, shape_of, slot_of
from memory.precedents import Precedent, Precedents

# Agreeing labels needed: at first, and in a row after a contrary one.
TO_ESCALATE, TO_ESCALATE_AGAIN = 1, 2
TO_DISMISS, TO_DISMISS_AGAIN = 2, 6
VARIANT_COSINE = 0.7
_SHORTLIST = 32


@dataclass(frozen=True)
class Recurrence:
    verdict: str
    precedents: tuple[Precedent, ...]


@dataclass(frozen=True)
class _Variation:
    """What a set of agreeing precedents has in common, and how far each part of it varies."""

    seen: frozenset[int]
    constant: frozenset[int]
    room: Counter[int]
    hosts_vary: bool

    def covers(self, pattern: Pattern, dismissing: bool) -> bool:
        """Whether `pattern` differs only where, and only as much as, the precedents do."""
        terms = pattern.terms()
        for slot, count in Counter(map(slot_of, terms - self.seen)).items():
            if shape_of(slot) == Shape.HOST and self.hosts_vary:
                continue
            # Harmless commands can vary all they like, and the next one still be an attack.
            if count > self.room[slot] or (dismissing and shape_of(slot) == Shape.COMMAND):
                return False
        lost = map(slot_of, self.constant - terms)
        return not dismissing or all(shape_of(slot) == Shape.HOST for slot in lost)


@lru_cache(maxsize=256)
def _variation(patterns: frozenset[Pattern]) -> _Variation:
    term_sets = [pattern.terms() for pattern in patterns]
    seen, constant = frozenset.union(*term_sets), frozenset.intersection(*term_sets)
    room: Counter[int] = Counter()
    for terms in term_sets:
        room |= Counter(map(slot_of, terms - constant))
    return _Variation(seen, constant, room, Shape.HOST in map(shape_of, +room))


def recurrence(
    pattern: Pattern, same_kind: Precedents, same_command: Iterable[Precedent], dismissal: str
) -> Recurrence | None:
    twins = same_kind.newest(pattern.key, TO_DISMISS_AGAIN + 1)
    if found := _streak(twins, dismissal):
        return found
    found = _variant(pattern, same_kind, dismissal) or _known_attack(same_command, dismissal)
    return found if found and all(twin.verdict == found.verdict for twin in twins) else None


def _streak(newest_first: Sequence[Precedent], dismissal: str) -> Recurrence | None:
    """The newest run of agreeing labels, if it is long enough to outweigh what came before."""
    if not newest_first or (verdict := newest_first[0].verdict) is None:
        return None
    run = tuple(takewhile(lambda label: label.verdict == verdict, newest_first))
    contested = len(run) < len(newest_first)
    if verdict == dismissal:
        needed = TO_DISMISS_AGAIN if contested else TO_DISMISS
    else:
        needed = TO_ESCALATE_AGAIN if contested else TO_ESCALATE
    return Recurrence(verdict, run) if len(run) >= needed else None


def _variant(pattern: Pattern, same_kind: Precedents, dismissal: str) -> Recurrence | None:
    cosine = {
        near.key: value
        for shelf in same_kind.shelves.values()
        for near, value in shelf.nearest(pattern, _SHORTLIST, VARIANT_COSINE)
    }
    labels = [label for key in cosine for label in same_kind.newest(key, TO_DISMISS_AGAIN + 1)]
    if not labels:
        return None
    labels.sort(key=lambda label: -label.order)
    nearest = max(labels, key=lambda label: cosine[label.pattern.key])
    dismissing = nearest.verdict == dismissal
    if not dismissing:
        # Older dismissals of something less alike do not hold back an escalation.
        labels = [
            label
            for label in labels
            if label.verdict != dismissal
            or label.order > nearest.order
            or cosine[label.pattern.key] >= cosine[nearest.pattern.key]
        ]
    found = _streak(labels, dismissal)
    if not found or found.verdict != nearest.verdict:
        return None
    variation = _variation(frozenset(label.pattern for label in found.precedents))
    return found if variation.covers(pattern, dismissing) else None


def _known_attack(same_command: Iterable[Precedent], dismissal: str) -> Recurrence | None:
    """One command often trips several detections. It is an attack under any of them."""
    found = _streak(sorted(same_command, key=lambda label: -label.order), dismissal)
    return found if found and found.verdict != dismissal else None
