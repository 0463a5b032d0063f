"""Draws the random sample of machine decisions that analysts check blind."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta

from sqlalchemy import Connection, Table, func, select

from memory.digest import digest
from triage.store import Row, insert
from triage.store.tables import decisions, draws


def ticket_of(ref: str, seed: int) -> float:
    """From 0 to 1. It depends on a case's name, never on its content."""
    return int(digest(str(seed), ref)[:12], 16) / 16**12


def draw(connection: Connection, per_day: int, candidates: Sequence[Row]) -> list[int]:
    """Of the decisions whose ticket is under the rate, record and return those that get a place."""
    by_day = defaultdict(list)
    for row in candidates:
        by_day[row.day].append((row.ticket, row.case_pk))
    won: dict[int, str] = {}
    for day, tickets in by_day.items():
        if (room := per_day - _count(connection, draws, day)) <= 0:
            continue
        # On a busy day the rate is thinned, so that the evening is checked as well as the morning.
        eve = max(date.fromisoformat(day), date.min + timedelta(days=1)) - timedelta(days=1)
        volume = max(_count(connection, decisions, name) for name in (day, eve.isoformat()))
        winners = [pk for ticket, pk in sorted(tickets) if ticket * volume < per_day]
        won |= dict.fromkeys(winners[:room], day)
    insert(connection, draws, [{"case_pk": pk, "day": day} for pk, day in won.items()])
    return list(won)


def _count(connection: Connection, table: Table, day: str) -> int:
    return connection.scalar(select(func.count()).where(table.c.day == day)) or 0
