"""Stored decisions: a new case's first, and loading them as users see them."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson
from sqlalchemy import ColumnElement, Connection, Select, case, func, select

from triage.domain.case import headline, reference
from triage.domain.decision import Decision
from triage.domain.outcome import Code
from triage.domain.source import SEVERITIES
from triage.store import Row, count_up, insert, rows_of
from triage.store.changes import record_change
from triage.store.rows import among
from triage.store.tables import cases, decisions

MOMENT = func.coalesce(decisions.c.moment, decisions.c.added)
"""A case's time, or else when it was added."""
_NEIGHBOURS = 20


def time_of(moment: float | None) -> datetime | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC)


def open_decisions(
    connection: Connection, times: dict[int, datetime | None], now: datetime
) -> None:
    """Give new cases, by pk and with their times, their first decision."""
    blank = dict.fromkeys(("escalated", "parked", "ask", "urgent", "voted", "surprised"), False)
    blank_text = {
        "status": "pending",
        "code": Code.NOT_SEEN.value,
        "reason": "No run has looked at this case yet.",
    }
    first = blank | blank_text | {"added": now.timestamp()}
    moments = _moments(connection, times, now)
    rows = [
        {
            "case_pk": pk,
            "moment": moments[pk],
            "day": (time or now).date().isoformat(),
            "changed": number,
            **first,
        }
        for number, (pk, time) in enumerate(
            times.items(), count_up(connection, "cursor", len(times))
        )
    ]
    insert(connection, decisions, rows)
    record_change(connection, "cases", [min(times), max(times)])


def _moments(
    connection: Connection, times: dict[int, datetime | None], now: datetime
) -> dict[int, float | None]:
    """A case with no time takes that of its neighbour, or it would have no related alerts."""
    own = {pk: time.timestamp() for pk, time in times.items() if time}
    if len(own) == len(times):
        return {**own}
    query = select(*cases.c["pk", "time", "added_at"]).where(
        cases.c.pk.between(min(times) - _NEIGHBOURS, min(times) - 1), cases.c.time.is_not(None)
    )
    earlier = {pk: (at + (now - added)).timestamp() for pk, at, added in rows_of(connection, query)}
    steps = sorted(range(-_NEIGHBOURS, _NEIGHBOURS + 1), key=abs)
    sides = [side for side in (own, earlier) if side]
    return {
        pk: next((side[pk + step] for side in sides for step in steps if pk + step in side), None)
        for pk in times
    }


_DECISIONS = select(
    *cases.c["pk", "id", "source", "revision", "title", "time", "severity"],
    case((cases.c.title == "", cases.c.content)).label("untitled"),
    *decisions.c["verdict", "status", "lane", "decided_by", "reason", "changed", "code"],
).join(decisions)


def _decision(row: Row) -> Decision:
    title = row.title or headline(orjson.loads(row.untitled))
    outcome = (row.verdict, row.status, row.lane, row.decided_by, row.reason)
    ref = reference(row.source, row.id, row.revision)
    origin = (row.source, row.revision, ref, row.pk)
    severity = row.severity and SEVERITIES[row.severity - 1]
    return Decision(row.id, *outcome, title, row.time, *origin, severity, row.changed, row.code)


def load_decisions(connection: Connection, pks: list[int]) -> dict[int, Decision]:
    return {
        row.pk: _decision(row)
        for row in connection.execute(_DECISIONS.where(among(cases.c.pk, pks)))
    }


def all_decisions(
    connection: Connection, after: int, *conditions: ColumnElement[bool]
) -> Iterator[Decision]:
    return _stream(
        connection, _DECISIONS.where(cases.c.pk > after, *conditions).order_by(cases.c.pk)
    )


def changed_decisions(connection: Connection, since: int, limit: int | None) -> Iterator[Decision]:
    query = _DECISIONS.where(decisions.c.changed > since).order_by(decisions.c.changed)
    return _stream(connection, query.limit(limit))


def _stream(connection: Connection, query: Select[*tuple[Any, ...]]) -> Iterator[Decision]:
    with connection.execute(query.execution_options(yield_per=200)) as rows:
        yield from map(_decision, rows)


class Census(NamedTuple):
    by_status: Counter[str]
    waiting: Counter[str]
    """By lane, and `parked`."""
    decided: Counter[tuple[str, str]]
    """By source and verdict, of the cases that are `provisional` or `settled`."""
    escalations: int


def census(connection: Connection) -> Census:
    """How many cases have each outcome. It is read from one index."""
    facts = tuple(decisions.c["status", "lane", "decided_by", "verdict", "parked", "escalated"])
    found, escalations = Census(Counter(), Counter(), Counter(), 0), 0
    for row in connection.execute(select(*facts, func.count().label("cases")).group_by(*facts)):
        found.by_status[row.status] += row.cases
        escalations += row.cases * row.escalated
        if row.lane:
            found.waiting["parked" if row.parked else row.lane] += row.cases
        elif row.decided_by:
            found.decided[row.decided_by, row.verdict] += row.cases
    return found._replace(escalations=escalations)
