"""Narrowing down cases, for the queue and for search."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from triage.domain.decision import Decision, blinded
from triage.domain.fields import storable
from triage.domain.source import SEVERITIES
from triage.store import among, chunks, rows_of
from triage.store.cases import mentions_word
from triage.store.decisions import load_decisions
from triage.store.tables import LABEL_STANDS, cases, decisions, labels

Conditions = list[ColumnElement[bool]]
_NEWEST = decisions.c.case_pk.desc()


@dataclass(frozen=True)
class Filter:
    text: str = ""
    """Words that must each be in the id, the title or a field."""
    severity: str | None = None
    """The least that will do."""
    status: str | None = None
    """A status, a lane, or `parked`."""
    verdict: str | None = None
    decided_by: str | None = None
    analyst: str | None = None
    """Who has a label on it."""

    def conditions(self, connection: Connection) -> Conditions:
        """On the table of decisions."""
        on_case = [mentions_word(connection, word) for word in storable(self.text).split()]
        if self.severity:
            on_case.append(cases.c.severity > SEVERITIES.index(self.severity))
        case = select(cases.c.pk).where(cases.c.pk == decisions.c.case_pk, *on_case)
        found: Conditions = [case.correlate(decisions).exists()] if on_case else []
        if self.status == "parked":
            found.append(decisions.c.parked.expression)
        elif self.status:
            found.append((decisions.c.status == self.status) | (decisions.c.lane == self.status))
        for name in ("verdict", "decided_by"):
            if value := getattr(self, name):
                # Otherwise a search would give away what a spot check hides.
                found += [
                    decisions.c[name] == value,
                    decisions.c.lane.is_distinct_from("spot-check"),
                ]
        if self.analyst:
            theirs = select(labels.c.case_pk).where(labels.c.analyst == self.analyst, LABEL_STANDS)
            found.append(decisions.c.case_pk.in_(theirs))
        return found


@dataclass(frozen=True)
class Matches:
    count: int
    decisions: list[Decision]
    """One page of them."""
    analysts: dict[int, str]
    """By serial: who gave the label that decides the case."""


def listed(
    connection: Connection,
    which: Conditions,
    order: ColumnElement[Any],
    limit: int,
    offset: int = 0,
) -> list[Decision]:
    query = select(decisions.c.case_pk).where(*which).order_by(order, decisions.c.case_pk)
    return _loaded(connection, list(connection.scalars(query.limit(limit).offset(offset))))


def newest(connection: Connection, which: Conditions, limit: int, offset: int) -> list[Decision]:
    return listed(connection, which, _NEWEST, limit, offset)


def matches(connection: Connection, only: Filter, limit: int, offset: int) -> Matches:
    which = only.conditions(connection)
    page = newest(connection, which, limit, offset)
    # A search for words reads every case, so it is not repeated if this is the last page.
    if len(page) < limit and (page or not offset):
        count = offset + len(page)
    else:
        count = connection.scalar(select(func.count()).select_from(decisions).where(*which)) or 0
    labelled = [decision.serial for decision in page if decision.decided_by == "analyst"]
    query = select(decisions.c.case_pk, labels.c.analyst).where(
        labels.c.pk == decisions.c.label_pk, among(decisions.c.case_pk, labelled)
    )
    return Matches(count, page, dict(rows_of(connection, query)))


def every_match(connection: Connection, only: Filter) -> Iterator[Decision]:
    query = select(decisions.c.case_pk).where(*only.conditions(connection)).order_by(_NEWEST)
    for pks in chunks(connection.scalars(query).all()):
        yield from _loaded(connection, pks)


def _loaded(connection: Connection, pks: list[int]) -> list[Decision]:
    found = load_decisions(connection, pks)
    return [blinded(found[pk]) for pk in pks]
