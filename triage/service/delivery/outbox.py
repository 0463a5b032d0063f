"""What one destination is owed, and what it has been told. It is in SQL, so a kill loses nothing.

A change sets a time at which its case is due. What is sent is the decision at that time, and only
if it differs from what the destination knows.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

from sqlalchemy import ColumnElement, Connection, bindparam, select

from triage.domain.decision import Decision
from triage.store import Database, Row, among, load_state, upsert
from triage.store.decisions import load_decisions
from triage.store.shown import note_shown
from triage.store.tables import decisions, deliveries, destinations

Told = dict[str, Any]
ESCALATION_SECONDS = 1.5
"""An attack is held no longer than this."""

RETRACTION_HOLDS = 3
"""A case that is open again gets this many holds to find its new verdict, before that is told."""
_COLLECTED = 2000
_PLANNED = ("case_pk", "changed", "pending", "escalated", "due", "tries", "sent", "problem")


@dataclass(frozen=True)
class Entry:
    key: str
    decision: Decision
    escalated: bool
    sent: Told | None = None
    due: float | None = None
    tries: int = 0


class Sender(Protocol):
    def send(self, at_once: bool = False) -> bool:
        """Send some of what is due, and return whether there was any. `at_once` holds nothing."""
        ...

    def test(self) -> None:
        """Raises if the destination cannot be reached, or refuses us."""
        ...


Plan = Callable[[Entry], Entry | None]
"""Gives a changed case its `due`, or None to leave it be."""


def held(entry: Entry, seconds: float) -> float:
    """Each change starts the wait again, so that only the outcome is sent. An attack's does not."""
    if not entry.escalated:
        return time.time() + seconds
    return min(entry.due or float("inf"), time.time() + min(seconds, ESCALATION_SECONDS))


class Outbox:
    def __init__(self, database: Database, name: str) -> None:
        self.database, self._name = database, name
        self._mine = deliveries.c.destination == name
        with database.reading() as connection:
            row = connection.execute(
                select(destinations).where(destinations.c.name == name)
            ).first()
        self._cursor: int = row.cursor if row else 0
        self.problem: str | None = row.problem if row else None
        self.told: Told = row.told if row else {}

    def collect(
        self,
        plan: Plan,
        key_of: Callable[[Decision], str] = lambda decision: decision.ref,
        *only: ColumnElement[bool],
    ) -> None:
        """Take up all changes since the cursor."""
        while True:
            with self.database.reading() as connection:
                query = select(*decisions.c["case_pk", "changed", "escalated"])
                query = query.where(decisions.c.changed > self._cursor, *only)
                rows = connection.execute(
                    query.order_by(decisions.c.changed).limit(_COLLECTED)
                ).all()
                more = len(rows) == _COLLECTED
                cursor = rows[-1].changed if more else load_state(connection).cursor
                planned = self._plan(connection, rows, plan, key_of) if rows else []
            if planned or more:
                with self.database.writing() as connection:
                    upsert(connection, deliveries, [*map(self._row, planned)], _PLANNED)
                    self._note(connection, cursor=cursor)
            self._cursor = cursor
            if not more:
                return

    def _plan(
        self,
        connection: Connection,
        rows: Sequence[Row],
        plan: Plan,
        key_of: Callable[[Decision], str],
    ) -> list[Entry]:
        found = load_decisions(connection, [row.case_pk for row in rows])
        keys = {pk: key_of(decision) for pk, decision in found.items()}
        query = select(*deliveries.c["key", "sent", "due"])
        query = query.where(self._mine, among(deliveries.c.key, set(keys.values())))
        known = {key: (sent, due) for key, sent, due in connection.execute(query)}
        planned: dict[str, Entry] = {}
        for pk, _, escalated in rows:
            entry = Entry(keys[pk], found[pk], escalated, *known.get(keys[pk], (None, None)))
            if wanted := plan(entry):
                planned[entry.key], known[entry.key] = wanted, (wanted.sent, wanted.due)
        return [*planned.values()]

    def _row(self, entry: Entry) -> dict[str, Any]:
        decision = entry.decision
        values = (decision.serial, decision.cursor, decision.status == "pending", entry.escalated)
        row = dict(zip(_PLANNED, (*values, entry.due, 0, entry.sent, None), strict=True))
        return {"destination": self._name, "key": entry.key, **row}

    def owed(
        self, *only: ColumnElement[bool], order: Sequence[Any] = (), limit: int | None = None
    ) -> list[Entry]:
        """With their decisions as they are now."""
        query = (
            select(*deliveries.c["key", "case_pk", "sent", "due", "tries"], decisions.c.escalated)
            .join_from(deliveries, decisions, decisions.c.case_pk == deliveries.c.case_pk)
            .where(self._mine, deliveries.c.due.is_not(None), *only)
        )
        with self.database.reading() as connection:
            query = query.order_by(*order, deliveries.c.changed).limit(limit)
            rows = connection.execute(query).all()
            found = load_decisions(connection, [row.case_pk for row in rows])
        return [Entry(r.key, found[r.case_pk], r.escalated, r.sent, r.due, r.tries) for r in rows]

    def settle(self, sent: Mapping[str, Told | None], delivered: bool = True) -> None:
        """These keys are owed nothing more."""
        values = {"due": None, "tries": 0, "problem": None}
        update = deliveries.update().where(self._mine, deliveries.c.key == bindparam("which"))
        with self.database.writing() as connection:
            if sent:
                rows = [{"which": key, "sent": told, **values} for key, told in sent.items()]
                connection.execute(update, rows)
            if delivered:
                self._note(connection, sent_at=datetime.now(UTC), problem=None, told=self.told)
                self.problem = None

    def note_announced(self, attacks: Iterable[Decision]) -> None:
        """Nobody can be taken to judge a spot check blind once it was announced as an attack."""
        note_shown(self.database, attacks)

    def change(self, key: str, **values: Any) -> None:
        with self.database.writing() as connection:
            connection.execute(
                deliveries.update().where(self._mine, deliveries.c.key == key), values
            )

    def remember(self, told: Told) -> None:
        if told != self.told:
            with self.database.writing() as connection:
                self._note(connection, told=told)
            self.told = told

    def report(self, problem: str | None) -> bool:
        """For `health`. Returns whether it is news."""
        if problem == self.problem:
            return False
        with self.database.writing() as connection:
            self._note(connection, problem=problem)
        self.problem = problem
        return True

    def _note(self, connection: Connection, **values: Any) -> None:
        first = {"name": self._name, "cursor": 0, "told": {}}
        upsert(connection, destinations, [first | values], [*values])


class DryOutbox(Outbox):
    """For a dry run: it gives all that is owed once, and stores nothing."""

    _owed: list[Entry] | None = None

    def collect(self, *arguments: Any, **options: Any) -> None:
        if self._owed is None:
            with self.database.rehearsal():
                super().collect(*arguments, **options)
                self._owed = super().owed()

    def owed(
        self, *only: ColumnElement[bool], order: Sequence[Any] = (), limit: int | None = None
    ) -> list[Entry]:
        if not self._owed:
            return []
        found = self._owed[:limit]
        del self._owed[:limit]
        return found

    def settle(self, sent: Mapping[str, Told | None], delivered: bool = True) -> None:
        pass

    def note_announced(self, attacks: Iterable[Decision]) -> None:
        pass

    def change(self, key: str, **values: Any) -> None:
        pass

    def remember(self, told: Told) -> None:
        self.told = told

    def report(self, problem: str | None) -> bool:
        return False
