"""Related alerts: other kinds of alert that name the same user, host or address at about that time.

Sightings are kept for each window-long slot of time, so the work per case stays the same however
many alerts an entity has.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from math import inf, nextafter
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, func, or_, select

from triage.domain.related import Related
from triage.store import Row, among, load_state, rows_of, set_state, upsert
from triage.store.backlog import Step, mark_cases
from triage.store.tables import decisions, mentions, patterns, sightings

# With this many sightings in three slots, an entity's alerts are stored as one line for them all.
CROWD = 64
# An entity links nothing if it is in this share of the cases, and this many kinds of alert: a
# flood of a few kinds does not count, and a placeholder for "nobody" is in hundreds.
_UBIQUITOUS = ((0.8, 6), (0.2, 100))
_MIN_CASES_FOR_UBIQUITY = 16


class Seen(NamedTuple):
    """A case, as far as relating goes."""

    moment: float
    kind: str
    title: str
    entities: Sequence[str]


_Place = tuple[int, str]
"""A slot and an entity."""


def _around(places: Iterable[_Place]) -> set[_Place]:
    return {(slot + step, entity) for slot, entity in places for step in (-1, 0, 1)}


def _at(
    connection: Connection, query: Select[*tuple[Any, ...]], places: set[_Place]
) -> Sequence[Row]:
    return rows_of(connection, query.where(among((sightings.c.slot, sightings.c.entity), places)))


def _crowds(connection: Connection, places: set[_Place]) -> dict[_Place, int]:
    """For the crowded places, their sightings rounded down to a power of two."""
    query = select(*sightings.c["slot", "entity"], func.count()).group_by("slot", "entity")
    counts = {row[:2]: row[2] for row in _at(connection, query, _around(places))}
    sizes = {place: sum(counts.get(near, 0) for near in _around([place])) for place in places}
    return {place: 1 << size.bit_length() - 1 for place, size in sizes.items() if size >= CROWD}


def record_sightings(
    connection: Connection, cases: Sequence[Seen], window: float, exact: bool
) -> None:
    """Note the new cases, and mark the grouped ones whose related alerts they may change.

    One more kind in a crowd changes nothing, unless a rule needs the `exact` list.
    """
    places = {(int(case.moment // window), name) for case in cases for name in case.entities}
    query = select(sightings).where(among(sightings.c.kind, {case.kind for case in cases}))
    spans = {row[:3]: row._asdict() for row in _at(connection, query, places)}
    changed: dict[tuple[int, str, str], dict[str, Any]] = {}
    affected: set[_Place] = set()
    for moment, kind, title, names in cases:
        slot = int(moment // window)
        for entity in names:
            steps: tuple[int, ...]
            if (span := spans.get((slot, entity, kind))) is None:
                span = {"slot": slot, "entity": entity, "kind": kind, "title": title}
                spans[slot, entity, kind] = span = span | {"first": moment, "last": moment}
                steps = (-1, 0, 1)
            elif moment < span["first"]:
                span["first"], steps = moment, (-1, 0)
            elif moment > span["last"]:
                span["last"], steps = moment, (0, 1)
            else:
                continue
            changed[slot, entity, kind] = span
            affected.update((slot + step, entity) for step in steps)
    ubiquitous = _ubiquitous(connection)
    slots = _grouped_slots(connection, {slot for slot, _ in affected}, window)
    affected = {(slot, name) for slot, name in affected if slot in slots and name not in ubiquitous}
    before = {} if exact else _crowds(connection, affected)
    upsert(connection, sightings, list(changed.values()), replace=["first", "last"])
    affected -= dict(before.items() & _crowds(connection, set(before)).items()).keys()
    named = select(mentions.c.pattern).where(mentions.c.pattern == decisions.c.pattern)
    for first, last in _runs({slot for slot, _ in affected}):
        mark_cases(
            connection,
            Step.GROUP,
            _grouped_between(first, last, window),
            named.where(
                among(mentions.c.entity, {name for slot, name in affected if first <= slot <= last})
            ).exists(),
        )


def _grouped_between(first: int, last: int, window: float) -> ColumnElement[bool]:
    within = decisions.c.moment.between(first * window, (last + 1) * window)
    # Spelled so, SQLite uses the index of moments.
    return within & (func.length(decisions.c.group_key) > 0)


def _grouped_slots(connection: Connection, slots: set[int], window: float) -> set[int]:
    """Without those stretches in which no case has a group yet, as when a history is added."""
    found: set[int] = set()
    for first, last in _runs(slots):
        query = select(decisions.c.case_pk).where(_grouped_between(first, last, window)).limit(1)
        found.update(range(first, last + 1) if connection.scalar(query) else ())
    return found


def _runs(slots: set[int]) -> Iterable[tuple[int, int]]:
    firsts = sorted(slot for slot in slots if slot - 1 not in slots)
    return zip(firsts, sorted(slot for slot in slots if slot + 1 not in slots), strict=True)


def find_related(
    connection: Connection, cases: Sequence[Seen], window: float, in_full: bool = False
) -> list[list[Related]]:
    """`in_full` lists a crowd's alerts too, which takes time in proportion to the crowd."""
    ubiquitous = _ubiquitous(connection)
    places = {
        (int(c.moment // window), name)
        for c in cases
        for name in c.entities
        if name not in ubiquitous
    }
    crowds = {} if in_full else _crowds(connection, places)
    spans = defaultdict(list)
    for row in _at(connection, select(sightings), _around(places - crowds.keys())):
        spans[row[:2]].append(row[2:])

    @cache
    def around(slot: int, entity: str) -> list[tuple[float, float, Related]]:
        """Each kind seen near this slot, and the moments that it counts as before or after."""
        if size := crowds.get((slot, entity)):
            many = f"{size} or more alerts of differing kinds"
            return [(-inf, inf, Related(f"crowd of {size}", "around", many, entity))]
        reaches = []
        for step in (-1, 0, 1):
            for kind, title, first, last in spans.get((slot + step, entity), ()):
                reaches.append((first, last + window, Related(kind, "before", title, entity)))
                reaches.append(
                    (first - window, nextafter(last, -inf), Related(kind, "after", title, entity))
                )
        return reaches

    results = []
    for moment, own_kind, _, names in cases:
        found = {
            alert[:2]: alert
            for entity in sorted(set(names) - ubiquitous)
            for start, end, alert in around(int(moment // window), entity)
            if start <= moment <= end and alert.kind != own_kind
        }
        results.append(sorted(found.values()))
    return results


def _ubiquitous(connection: Connection) -> set[str]:
    return set(load_state(connection).ubiquitous or ())


def review_ubiquity(connection: Connection) -> None:
    """Recount each time the number of cases doubles, and regroup the cases that it affects."""
    total = connection.scalar(select(func.max(decisions.c.case_pk))) or 1
    counted = 1 << total.bit_length() - 1
    if counted < _MIN_CASES_FOR_UBIQUITY or load_state(connection).ubiquity_counted == counted:
        return
    kinds = func.count(patterns.c.kind.distinct())
    common = ((func.count() > int(share * counted)) & (kinds >= n) for share, n in _UBIQUITOUS)
    now = set(
        connection.scalars(
            select(mentions.c.entity)
            .join(decisions, decisions.c.pattern == mentions.c.pattern)
            .join(patterns, patterns.c.key == mentions.c.pattern)
            .where(decisions.c.case_pk <= counted)
            .group_by(mentions.c.entity)
            .having(or_(*common))
        )
    )
    named = select(mentions.c.pattern).where(
        among(mentions.c.entity, now ^ _ubiquitous(connection))
    )
    mark_cases(connection, Step.GROUP, decisions.c.pattern.in_(named))
    set_state(connection, ubiquitous=sorted(now), ubiquity_counted=counted)


def pattern_facts(connection: Connection, keys: set[str]) -> dict[str, Seen]:
    names = defaultdict(list)
    for pattern, entity in connection.execute(
        select(mentions).where(among(mentions.c.pattern, keys))
    ).all():
        names[pattern].append(entity)
    query = select(patterns.c.key, patterns.c.kind, patterns.c.title).where(
        among(patterns.c.key, keys)
    )
    return {key: Seen(0, kind, title, names[key]) for key, kind, title in connection.execute(query)}


def related_to(
    connection: Connection, rows: Sequence[Any], window: float, in_full: bool = False
) -> dict[int, list[Related]]:
    """For rows of filed decisions, each case's related alerts as they are now."""
    if not (timed := [row for row in rows if row.moment is not None]):
        return defaultdict(list)
    facts = pattern_facts(connection, {row.pattern for row in timed})
    seen = [facts[row.pattern]._replace(moment=row.moment) for row in timed]
    found = find_related(connection, seen, window, in_full)
    return defaultdict(list, zip((row.case_pk for row in timed), found, strict=True))
