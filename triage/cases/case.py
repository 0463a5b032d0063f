"""A case: its identity, and the evidence that is judged."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson
from sqlalchemy import Connection, select

from triage.cases.fields import Field, flatten, storable
from triage.errors import InputError
from triage.store import Row, chunks
from triage.store.tables import cases

_HEADLINE_CHARS = 100


class UnknownCase(InputError):
    pass


@dataclass(frozen=True)
class Case:
    id: str
    source: str
    title: str
    time: datetime | None
    content: dict[str, Any]
    """The record without its id, title, time and dispositions."""
    content_hash: str
    revision: int = 1
    severity: int | None = None
    """From 1 (informational) to 5 (critical)."""

    @property
    def ref(self) -> str:
        return reference(self.source, self.id, self.revision)

    @property
    def fields(self) -> list[Field]:
        return flatten(self.content)


def headline(content: dict[str, Any]) -> str:
    """What stands in for a missing title: the start of the longest text."""
    text = " ".join(max((value for _, value in flatten(content)), key=len, default="").split())
    return text if len(text) <= _HEADLINE_CHARS else text[:_HEADLINE_CHARS] + "…"


def reference(source: str, case_id: str, revision: int) -> str:
    """A name for exactly one revision of one case."""
    return f"{source}:{case_id}@{revision}"


CASE_COLUMNS = [column for column in cases.c if column.name not in ("original", "added_at")]


def case_from(row: Row) -> Case:
    content = orjson.loads(row.content)
    facts = (row.content_hash, row.revision, row.severity)
    return Case(row.id, row.source, row.title, row.time, content, *facts)


def load_cases(connection: Connection, pks: list[int]) -> dict[int, Case]:
    return {
        row.pk: case_from(row)
        for chunk in chunks(pks)
        for row in connection.execute(select(*CASE_COLUMNS).where(cases.c.pk.in_(chunk)))
    }


def find_case(connection: Connection, name: str) -> int:
    """The pk that `[source:]id[@revision]` names. With no revision, it is the newest."""
    found = find_cases(connection, [name])[name]
    if isinstance(found, InputError):
        raise found
    return found


def find_cases(connection: Connection, names: list[str]) -> dict[str, int | InputError]:
    readings = {name: _readings(storable(name)) for name in names}
    rows: dict[str, list[Row]] = {}
    for chunk in chunks({case_id for ways in readings.values() for _, case_id, _ in ways}):
        query = select(cases.c.pk, cases.c.id, cases.c.source, cases.c.revision)
        for row in connection.execute(query.where(cases.c.id.in_(chunk))):
            rows.setdefault(row.id, []).append(row)
    return {name: _choose(name, ways, rows) for name, ways in readings.items()}


_Reading = tuple[str | None, str, int | None]


def _readings(name: str) -> list[_Reading]:
    """Ids may hold `:` and `@` themselves, so the most literal reading comes first."""
    ways: list[_Reading] = [(None, name, None)]
    stem, _, revision = name.rpartition("@")
    if stem and revision.isdecimal() and len(revision) < 9:
        ways.append((None, stem, int(revision)))
    return ways + [
        (text.partition(":")[0], text.partition(":")[2], number)
        for _, text, number in ways
        if ":" in text
    ]


def _choose(name: str, ways: list[_Reading], rows: dict[str, list[Row]]) -> int | InputError:
    for source, case_id, revision in ways:
        found = [
            row
            for row in rows.get(case_id, [])
            if source in (None, row.source) and revision in (None, row.revision)
        ]
        if len(sources := sorted({row.source for row in found})) > 1:
            choices = " or ".join(f"{source}:{name}" for source in sources)
            return InputError(f"Several sources have a case {name!r}. Write {choices}.")
        if found:
            return int(max(found, key=lambda row: row.revision).pk)
    return UnknownCase(f"There is no case {name!r} in this workspace.")
