"""Who did what, and when. Most of it is read from the evidence, so nothing can be left out."""

import heapq
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from operator import attrgetter
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select

from triage.domain.case import reference
from triage.domain.errors import InputError
from triage.domain.fields import storable
from triage.domain.people import acting
from triage.store import Database, Row, chunks, insert
from triage.store.tables import (
    actions,
    audit_events,
    cases,
    imports,
    labels,
    list_versions,
    rule_versions,
)

ACTIONS = (
    *("label", "undo", "acknowledge", "unacknowledge", "park", "unpark", "rule", "list"),
    *("override", "import", "download", "token", "prune"),
)
_DEEDS = {
    "undid": "undo",
    "acknowledged": "acknowledge",
    "unacknowledged": "unacknowledge",
    "parked": "park",
    "unparked": "unpark",
}
_CASE = tuple(cases.c["source", "id", "revision"])
_Query = Select[*tuple[Any, ...]]


@dataclass(frozen=True)
class AuditEntry:
    time: datetime
    who: str
    action: str
    subject: str
    """A case's ref, or the rule, list, import or token."""
    detail: str

    @property
    def on_a_case(self) -> bool:
        return self.action in ("label", *_DEEDS.values()) and not self.subject.startswith("import ")


def as_line(entry: AuditEntry) -> str:
    """Of JSON Lines. It is ASCII, so that no name or reason can steer a terminal."""
    return json.dumps(vars(entry) | {"time": entry.time.isoformat()}) + "\n"


def record(
    connection: Connection, who: str | None, action: str, subject: str, detail: str = ""
) -> None:
    said = {"action": action, "subject": storable(subject), "detail": storable(detail)}
    row = {"time": datetime.now(UTC), "who": acting(who), "copied": False, **said}
    insert(connection, audit_events, [row])


def keep_actions(database: Database) -> None:
    """A prune deletes the actions on its cases, so they are copied first."""
    with database.writing() as connection:
        for chunk in chunks(list(_Trail(connection).actions())):
            insert(connection, audit_events, [vars(entry) | {"copied": True} for entry in chunk])


def read_audit(
    connection: Connection,
    since: datetime | None = None,
    who: str = "",
    action: str | None = None,
    newest: int | None = None,
) -> Iterator[AuditEntry]:
    """Oldest first; or that many of the `newest`, newest first. `who` is any part of a name."""
    if action and action not in ACTIONS:
        raise InputError(f"There is no action {action!r}. They are {', '.join(ACTIONS)}.")
    trail = _Trail(connection, since, storable(who), newest is not None)
    parts = [trail.events(), trail.actions(), trail.rules(), trail.lists(), *trail.imports()]
    parts += [trail.labels()] if action in (None, "label") else []
    merged = heapq.merge(*parts, key=attrgetter("time"), reverse=trail.backwards)
    return islice((entry for entry in merged if action in (None, entry.action)), newest)


@dataclass
class _Trail:
    connection: Connection
    since: datetime | None = None
    who: str = ""
    backwards: bool = False

    def _rows(
        self, query: _Query, at: ColumnElement[Any], who: ColumnElement[Any], *order: Any
    ) -> Iterator[Row]:
        query = query.add_columns(at.label("moment"), who.label("who")).where(at.is_not(None))
        query = query.where(at >= self.since) if self.since else query
        query = query.where(who.icontains(self.who, autoescape=True)) if self.who else query
        query = query.order_by(*(part.desc() if self.backwards else part for part in (at, *order)))
        with self.connection.execute(query.execution_options(yield_per=500)) as rows:
            yield from rows

    def events(self) -> Iterator[AuditEntry]:
        query = select(*audit_events.c["action", "subject", "detail"])
        for row in self._rows(query, *audit_events.c["time", "who", "pk"]):
            yield AuditEntry(row.moment, row.who, row.action, row.subject, row.detail)

    def labels(self) -> Iterator[AuditEntry]:
        query = select(*_CASE, *labels.c["verdict", "reason", "origin"]).join_from(labels, cases)
        for row in self._rows(query, *labels.c["given_at", "analyst", "pk"]):
            verdict = row.verdict + (f", in import {row.origin}" if row.origin else "")
            yield AuditEntry(row.moment, row.who, "label", _ref(row), _joined(verdict, row.reason))

    def actions(self) -> Iterator[AuditEntry]:
        query = select(*_CASE, *actions.c["sort", "note"]).join_from(actions, cases)
        copied = select(func.max(audit_events.c.time)).where(audit_events.c.copied)
        if until := self.connection.scalar(copied):
            query = query.where(actions.c.done_at > until)
        for row in self._rows(query, *actions.c["done_at", "analyst", "pk"]):
            yield AuditEntry(
                row.moment, row.who, _DEEDS.get(row.sort, row.sort), _ref(row), row.note
            )

    def rules(self) -> Iterator[AuditEntry]:
        order = rule_versions.c["written_at", "author", "id", "version"]
        for row in self._rows(select(rule_versions), *order):
            asks = "always ask" if row.always_ask else row.verdict
            ends = row.expires and f"until {row.expires:%F %R} UTC"
            origin = row.origin and f"in import {row.origin}"
            about = [f"version {row.version}", row.state, asks, row.when and f"when {row.when}"]
            detail = _joined(", ".join(filter(None, [*about, ends, origin])), row.text)
            yield from _with_override(row, "rule", f"rule {row.id}", detail)

    def lists(self) -> Iterator[AuditEntry]:
        query = select(*list_versions.c["name", "version", "entries", "file", "override"])
        for row in self._rows(query, *list_versions.c["written_at", "author", "version"]):
            what = f"{row.entries:,} entries, from {row.file}" if row.entries else "removed"
            yield from _with_override(row, "list", f"@{row.name}", f"version {row.version}: {what}")

    def imports(self) -> list[Iterator[AuditEntry]]:
        def entries(action: str, at: str, who: str) -> Iterator[AuditEntry]:
            for row in self._rows(select(*imports.c["number", "file"]), *imports.c[at, who]):
                yield AuditEntry(row.moment, row.who, action, f"import {row.number}", row.file)

        return [entries("import", "made_at", "analyst"), entries("undo", "undone_at", "undone_by")]


def _with_override(row: Row, action: str, subject: str, detail: str) -> Iterator[AuditEntry]:
    yield AuditEntry(row.moment, row.who, action, subject, detail)
    if row.override:
        reason = f"version {row.version}: {row.override}"
        yield AuditEntry(row.moment, row.who, "override", subject, reason)


def _ref(row: Row) -> str:
    return reference(row.source, row.id, row.revision)


def _joined(what: str, words: str) -> str:
    return f"{what}: {words}" if words else what
