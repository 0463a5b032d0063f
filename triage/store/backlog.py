"""What the reconciler has yet to do. It is stored, so an interrupted job leaves nothing behind."""

from collections.abc import Iterable
from enum import IntEnum
from importlib import import_module
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, case, literal, or_, select

from triage.store.rows import among
from triage.store.tables import decisions, due_cases, due_patterns, recalls


class Step(IntEnum):
    """A case that is due for one step goes through the later ones too."""

    PATTERN = 0
    GROUP = 1
    DECIDE = 2


class Priority(IntEnum):
    """Nearest the analyst first."""

    ACTED_ON = 0
    """And any labelled case that is to be grouped: others are recalled against it."""
    NEAR = 1
    """Their twins, and the head of the queue."""
    REST = 2


def mark_cases(
    connection: Connection, step: Step, *which: ColumnElement[bool], priority: int = Priority.REST
) -> None:
    """`which` are conditions on the table of decisions."""
    urgency: Any = literal(int(priority))
    if step != Step.DECIDE:
        urgency = case((decisions.c.label_pk.is_not(None), int(Priority.ACTED_ON)), else_=urgency)
    found = select(decisions.c.case_pk, urgency, literal(int(step)))
    _mark(connection, due_cases, found.where(*which or [decisions.c.case_pk > 0]))


def mark_cases_by(
    connection: Connection,
    step: Step,
    column: str,
    values: Iterable[Any],
    priority: int = Priority.REST,
) -> None:
    if listed := list(values):
        mark_cases(connection, step, among(decisions.c[column], listed), priority=priority)


def mark_patterns(
    connection: Connection, *which: ColumnElement[bool], priority: int = Priority.REST
) -> None:
    """`which` are conditions on the table of recalls."""
    found = select(recalls.c.pattern, literal(int(priority)))
    _mark(connection, due_patterns, found.where(*which or [recalls.c.kind != ""]))


def _mark(connection: Connection, table: Table, found: Select[*tuple[Any, ...]]) -> None:
    """What is already due keeps the earlier step and the higher priority."""
    insert = import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)
    key, *orders = table.c
    sooner = {column: insert.excluded[column.name] < column for column in orders}
    connection.execute(
        insert.from_select(list(table.c), found).on_conflict_do_update(
            index_elements=[key],
            set_={
                column: case((test, insert.excluded[column.name]), else_=column)
                for column, test in sooner.items()
            },
            where=or_(*sooner.values()),
        )
    )
