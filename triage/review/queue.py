"""Decisions as users see them: one by one, as a queue, and in total."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

from sqlalchemy import ColumnElement, Connection, case, func, select

from triage.domain.decision import Decision, blinded
from triage.domain.errors import InputError
from triage.domain.outcome import Lane
from triage.store import among
from triage.store.decisions import census, load_decisions, time_of
from triage.store.tables import decisions, opinions

LANES: tuple[str, ...] = get_args(Lane)
_MAX_TWINS_NAMED, _SPARE_RANKS = 100, 200


@dataclass(frozen=True)
class QueueItem(Decision):
    cases: int = 1
    """How many waiting cases it stands for: itself and its twins."""
    twins: tuple[str, ...] = ()
    """The ids of the first hundred twins."""
    first_seen: datetime | None = None
    item: str = ""
    """Names the item, whichever of its cases comes first."""
    last_serial: int = 0
    """Of the cases that it stands for."""


@dataclass(frozen=True)
class Totals:
    cases: int
    by_status: Counter[str]
    by_lane: Counter[str]
    by_source: Counter[str]
    """Of the cases that are `provisional` or `settled`."""
    queue_items: int


def waiting(lane: str, scan: bool = True) -> ColumnElement[bool]:
    """Without `scan`, the index of statuses is kept from the planner: there is a better."""
    if lane not in LANES:
        raise InputError(f"There is no lane {lane!r}. The lanes are {', '.join(LANES)}.")
    # Only cases in review have a lane.
    found = (decisions.c.lane == lane) & ~decisions.c.parked
    return found & (decisions.c.status == "review") if scan else found


def members_of(lane: str, items: Sequence[str]) -> ColumnElement[bool]:
    return waiting(lane, scan=False) & among(decisions.c.item, items)


def queue(
    connection: Connection, lane: str, limit: int | None, *conditions: ColumnElement[bool]
) -> list[QueueItem]:
    if lane == "disagreement" and limit:
        # Ordering the whole queue is slow, and its head is nearly always enough.
        head = select(opinions.c.group_key).where(opinions.c.rank < limit + _SPARE_RANKS)
        at_head = decisions.c.group_key.in_(head.correlate(None)) & ~decisions.c.urgent
        found: list[QueueItem] = []
        for part in (decisions.c.urgent.expression, at_head):
            found += _items(connection, lane, limit - len(found), part, *conditions, scan=False)
        if len(found) == limit:
            return found
    return _items(connection, lane, limit, *conditions)


def item_of(
    connection: Connection, lane: str, case_pk: int, *conditions: ColumnElement[bool]
) -> QueueItem | None:
    """The item that a case waits in, if that is in this lane."""
    if not (
        name := connection.scalar(select(decisions.c.item).where(decisions.c.case_pk == case_pk))
    ):
        return None
    found = _items(connection, lane, 1, decisions.c.item == name, *conditions, scan=False)
    return next(iter(found), None)


def _items(
    connection: Connection,
    lane: str,
    limit: int | None,
    *conditions: ColumnElement[bool],
    scan: bool = True,
) -> list[QueueItem]:
    query, item = (
        select().select_from(decisions).where(waiting(lane, scan), *conditions),
        decisions.c.item,
    )
    if lane == "disagreement":
        order: ColumnElement[Any] = func.min(
            case((decisions.c.urgent, -1), else_=opinions.c.rank)
        ).nulls_last()
        query = query.outerjoin(opinions, opinions.c.group_key == decisions.c.group_key)
    else:
        # A pattern that is emerging goes before a one-off.
        order = func.count().desc()
    head = func.min(decisions.c.case_pk).label("head")
    facts = (
        func.count().label("cases"),
        func.min(decisions.c.moment).label("first"),
        func.max(decisions.c.case_pk).label("last"),
    )
    rows = connection.execute(
        query.add_columns(item, head, *facts).group_by(item).order_by(order, head).limit(limit)
    ).all()
    members: dict[str, list[int]] = {row.item: [] for row in rows if row.cases > 1}
    if names := list(members):
        place = func.row_number().over(partition_by=item, order_by=decisions.c.case_pk)
        inner = select().where(members_of(lane, names), *conditions)
        ranked = inner.add_columns(item, decisions.c.case_pk, place.label("place")).subquery()
        named = select(ranked).where(ranked.c.place.between(2, _MAX_TWINS_NAMED + 1))
        for row in connection.execute(named.order_by(ranked.c.case_pk)):
            members[row.item].append(row.case_pk)
    pks = [row.head for row in rows] + [pk for twins in members.values() for pk in twins]
    found = load_decisions(connection, pks)
    return [
        QueueItem(
            **vars(blinded(found[row.head])),
            cases=row.cases,
            twins=tuple(found[pk].id for pk in members.get(row.item, ())),
            first_seen=time_of(row.first),
            item=row.item,
            last_serial=row.last,
        )
        for row in rows
    ]


def totals(connection: Connection) -> Totals:
    found, by_source = census(connection), Counter[str]()
    for (source, _), count in found.decided.items():
        by_source[source] += count
    items = connection.scalar(
        select(func.count(decisions.c.item.distinct())).where(waiting("disagreement"))
    )
    return Totals(found.by_status.total(), found.by_status, found.waiting, by_source, items or 0)
