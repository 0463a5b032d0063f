"""Stored cases as conditions see them, from which rules are learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import ColumnElement, Connection, select

from memory.conditions import Facts
from memory.pattern import Field
from triage.domain.outcome import Code
from triage.store import chunks, rows_of
from triage.store.cases import load_cases
from triage.store.tables import decisions, groups

MAX_LABELLED = 10_000
_RESOLVABLE = (Code.SPLIT, Code.NEEDS_VOTES)
IS_LABELLED = (decisions.c.label_pk > 0) & (decisions.c.decided_by == "analyst")


@dataclass
class Example:
    pk: int
    id: str
    fields: Sequence[Field]
    """With its title, and without its id."""
    label: str | None
    waits: bool
    """Its votes are split, or have yet to come. A rule resolves no other case."""
    rules: Sequence[int]

    @cached_property
    def facts(self) -> Facts:
        return Facts(self.fields)


def load_examples(connection: Connection, which: ColumnElement[bool], limit: int) -> list[Example]:
    """The newest, each alert once however many revisions it has."""
    query = (
        select(*decisions.c["case_pk", "labelled_as", "code", "escalated"], groups.c.rules)
        .join_from(decisions, groups, groups.c.key == decisions.c.group_key)
        .where(which)
        .order_by(decisions.c.case_pk.desc())
    )
    found: dict[tuple[str, str], Example] = {}
    for rows in chunks(rows_of(connection, query.limit(limit))):
        loaded = load_cases(connection, [row.case_pk for row in rows])
        for pk, label, code, escalated, rules in rows:
            case = loaded[pk]
            fields = [("title", case.title)] * bool(case.title) + case.fields
            example = Example(
                pk, case.id, fields, label, code in _RESOLVABLE and not escalated, rules
            )
            found.setdefault((case.source, case.id), example)
    return list(found.values())
