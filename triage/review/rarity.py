"""How often each of a case's values came in the latest earlier alerts of its kind."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import orjson
from sqlalchemy import Connection, select

from memory.noise import is_noise, mask
from triage.domain.fields import flatten
from triage.review.highlights import merged
from triage.review.nearby import are_many, nearest
from triage.store import Row, among
from triage.store.tables import cases, recalls

_COMPARED, _DAYS, _COMMON_KIND = 100, 90, 1000
_FEWEST_TO_TELL, _RARE_SHARE = 5, 0.05


@dataclass(frozen=True)
class Rarity:
    compared: int = 0
    seen: dict[str, int] = field(default_factory=dict)
    """By field: how many of those compared had the same value. Noise is left out."""
    rare: set[str] = field(default_factory=set)


def rarity_of(connection: Connection, case: Row) -> Rarity:
    kind = connection.scalar(select(recalls.c.kind).where(recalls.c.pattern == case.pattern))
    patterns = select(recalls.c.pattern).where(recalls.c.kind == kind)
    many = are_many(connection, patterns, _COMMON_KIND)
    if not (pks := nearest(connection, case, patterns, many, -_DAYS * 86_400, _COMPARED)):
        return Rarity()
    own = {
        path: value for path, value in _values(case.content).items() if not is_noise(path, value)
    }
    earlier: dict[str, Counter[str]] = defaultdict(Counter)
    for content in connection.scalars(select(cases.c.content).where(among(cases.c.pk, pks))):
        values = _values(content)
        for path in own:
            earlier[path][values.get(path, "")] += 1
    seen, rare = {}, set()
    for path, value in own.items():
        # Masking is slow, and needless where this value has no noise in it.
        counts = (
            earlier[path] if (plain := mask(path, value)) == value else _masked(path, earlier[path])
        )
        seen[path] = counts[plain]
        # Where most alerts have a value of their own, a new one is nothing rare.
        usual = len(pks) >= _FEWEST_TO_TELL and 2 * len(counts) <= len(pks)
        if usual and seen[path] <= _RARE_SHARE * len(pks):
            rare.add(path)
    return Rarity(len(pks), seen, rare)


def _values(content: str) -> dict[str, str]:
    return merged(flatten(orjson.loads(content)))


def _masked(path: str, counts: Counter[str]) -> Counter[str]:
    found = Counter[str]()
    for value, count in counts.items():
        found[mask(path, value)] += count
    return found
