"""Finds the cases just before or after one, among some patterns, however many those have."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select, tuple_

from triage.store import Row
from triage.store.decisions import MOMENT
from triage.store.tables import decisions

Patterns = Select[Any]
"""A query for pattern keys."""


def count_up_to(connection: Connection, most: int, *conditions: ColumnElement[bool]) -> int:
    found = select(decisions.c.case_pk).where(*conditions).limit(most).subquery()
    return connection.scalar(select(func.count()).select_from(found)) or 0


def joined_to(patterns: Patterns) -> list[ColumnElement[bool]]:
    """A join, which unlike `IN` can stop early."""
    return [decisions.c.pattern == patterns.subquery().c[0]]


def are_many(connection: Connection, patterns: Patterns, many: int) -> bool:
    return count_up_to(connection, many, *joined_to(patterns)) == many


def is_before(case: Row) -> ColumnElement[bool]:
    return tuple_(MOMENT, decisions.c.case_pk) < (case.at, case.case_pk)


def nearest(
    connection: Connection, case: Row, patterns: Patterns, many: bool, seconds: float, limit: int
) -> list[int]:
    """The nearest first, within so many `seconds` after the case; or before it, if negative.

    Few cases are found by their patterns, and sorted. Many are soon met in the index of times.
    """
    time: ColumnElement[float] = MOMENT
    among_them: ColumnElement[bool] = decisions.c.pattern.in_(patterns)
    if many and case.moment is not None:
        time, key = decisions.c.moment, patterns.selected_columns[0]
        among_them = patterns.where(key == decisions.c.pattern).correlate(decisions).exists()
    order = [time, decisions.c.case_pk]
    query = select(decisions.c.case_pk).where(
        among_them,
        time.between(*sorted([case.at, case.at + seconds])),
        is_before(case) if seconds < 0 else ~is_before(case),
        decisions.c.case_pk != case.case_pk,
    )
    query = query.order_by(*(column.desc() if seconds < 0 else column for column in order))
    return list(connection.scalars(query.limit(limit)))
