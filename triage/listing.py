"""Decisions as users see them: one by one, as a queue, and in total."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, get_args

import orjson
from sqlalchemy import Connection, Select, case, func, select

from triage.cases.case import headline, reference
from triage.cases.sources import SEVERITIES
from triage.deciding.policy import Lane
from triage.errors import InputError
from triage.store import Row, chunks, rows_of
from triage.store.tables import cases, decisions, groups

LANES: tuple[str, ...] = get_args(Lane)
_MAX_TWINS_NAMED = 100


@dataclass(frozen=True)
class Decision:
    id: str
    verdict: str | None
    status: str
    lane: str | None
    decided_by: str | None
    reason: str
    title: str
    time: datetime | None
    source: str
    revision: int
    ref: str
    """Names this very revision, wherever an id is taken."""
    serial: int
    """Its place in the order of adding."""
    severity: str | None
    cursor: int = field(compare=False)
    """Its place in the order of changing."""


@dataclass(frozen=True)
class QueueItem(Decision):
    cases: int = 1
    """How many waiting cases it stands for: itself and its twins."""
    twins: tuple[str, ...] = ()
    """The ids of the first hundred twins."""


@dataclass(frozen=True)
class Totals:
    cases: int
    by_status: Counter[str]
    by_lane: Counter[str]
    by_source: Counter[str]
    """Of the cases that are `provisional` or `settled`."""
    queue_items: int


_DECISIONS = select(
    *cases.c["pk", "id", "source", "revision", "title", "time", "severity"],
    case((cases.c.title == "", cases.c.content)).label("untitled"),
    *decisions.c["verdict", "status", "lane", "decided_by", "reason", "changed"],
).join(decisions)
# Twins are one item. A conflict of labels and a spot check are each about one case.
_ALONE = decisions.c.label_pk.is_not(None) | (decisions.c.lane == "spot-check")


def _decision(row: Row) -> Decision:
    title = row.title or headline(orjson.loads(row.untitled))
    outcome = (row.verdict, row.status, row.lane, row.decided_by, row.reason)
    ref = reference(row.source, row.id, row.revision)
    origin = (row.source, row.revision, ref, row.pk)
    severity = row.severity and SEVERITIES[row.severity - 1]
    return Decision(row.id, *outcome, title, row.time, *origin, severity, row.changed)


def blinded(decision: Decision) -> Decision:
    """A spot check is asked blind."""
    return (
        replace(decision, verdict=None, decided_by=None)
        if decision.lane == "spot-check"
        else decision
    )


def load_decisions(connection: Connection, pks: list[int]) -> dict[int, Decision]:
    return {
        row.pk: _decision(row)
        for chunk in chunks(pks)
        for row in connection.execute(_DECISIONS.where(cases.c.pk.in_(chunk)))
    }


def all_decisions(connection: Connection, after: int) -> Iterator[Decision]:
    return _stream(connection, _DECISIONS.where(cases.c.pk > after).order_by(cases.c.pk))


def changed_decisions(connection: Connection, since: int, limit: int | None) -> Iterator[Decision]:
    query = _DECISIONS.where(decisions.c.changed > since).order_by(decisions.c.changed)
    return _stream(connection, query.limit(limit))


def _stream(connection: Connection, query: Select[*tuple[Any, ...]]) -> Iterator[Decision]:
    with connection.execute(query.execution_options(yield_per=200)) as rows:
        yield from map(_decision, rows)


def queue(connection: Connection, lane: str, limit: int | None) -> list[QueueItem]:
    if lane not in LANES:
        raise InputError(f"There is no lane {lane!r}. The lanes are {', '.join(LANES)}.")
    rank = case((_ALONE, -1), else_=groups.c.rank)
    rows = rows_of(
        connection,
        select(*decisions.c["case_pk", "group_key"], _ALONE)
        .outerjoin(groups, groups.c.key == decisions.c.group_key)
        .where(decisions.c.status == "review", decisions.c.lane == lane)
        .order_by(rank.nulls_last(), decisions.c.case_pk),
    )
    items: dict[str | int, list[int]] = {}
    for pk, group, alone in rows:
        key = pk if alone or group is None else group
        if key in items or limit is None or len(items) < limit:
            items.setdefault(key, []).append(pk)
    named = [pks[: _MAX_TWINS_NAMED + 1] for pks in items.values()]
    found = load_decisions(connection, [pk for pks in named for pk in pks])
    return [
        QueueItem(
            **vars(blinded(found[head])), cases=len(pks), twins=tuple(found[pk].id for pk in twins)
        )
        for (head, *twins), pks in zip(named, items.values(), strict=True)
    ]


def totals(connection: Connection) -> Totals:
    facts = tuple(decisions.c["status", "lane", "decided_by"])
    by_status: Counter[str] = Counter()
    by_lane: Counter[str] = Counter()
    by_source: Counter[str] = Counter()
    for status, lane, source, count in rows_of(
        connection, select(*facts, func.count()).group_by(*facts)
    ):
        by_status[status] += count
        if lane:
            by_lane[lane] += count
        elif source:
            by_source[source] += count
    together = func.count(case((~_ALONE, decisions.c.group_key)).distinct())
    query = select(together + func.count(decisions.c.label_pk))
    items = connection.scalar(
        query.where(decisions.c.status == "review", decisions.c.lane == "disagreement")
    )
    return Totals(by_status.total(), by_status, by_lane, by_source, items or 0)
