"""Loading stored cases, and finding them by name."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import orjson
from sqlalchemy import Boolean, ColumnElement, Connection, func, or_, select

from triage.domain.case import Case, UnknownCase
from triage.domain.errors import InputError
from triage.domain.fields import storable
from triage.store import Row
from triage.store.database import folded
from triage.store.rows import among
from triage.store.tables import cases

CASE_COLUMNS = [column for column in cases.c if column.name not in ("original", "added_at")]


def case_from(row: Row) -> Case:
    content = orjson.loads(row.content)
    facts = (row.content_hash, row.revision, row.severity)
    set_aside = [(path, value) for path, value in orjson.loads(row.set_aside or "[]")]
    return Case(row.id, row.source, row.title, row.time, content, *facts, set_aside)


def load_cases(connection: Connection, pks: list[int]) -> dict[int, Case]:
    return {
        row.pk: case_from(row)
        for row in connection.execute(select(*CASE_COLUMNS).where(among(cases.c.pk, pks)))
    }


def find_case(connection: Connection, name: str) -> int:
    """The pk that `[source:]id[@revision]` names. With no revision, it is the newest."""
    return require_cases(connection, [name])[name]


def require_cases(connection: Connection, names: Sequence[str]) -> dict[str, int]:
    pks = {}
    listed = [names] if isinstance(names, str) else [*names]
    for name, found in find_cases(connection, listed).items():
        if isinstance(found, InputError):
            raise found
        pks[name] = found
    return pks


def find_cases(connection: Connection, names: list[str]) -> dict[str, int | InputError]:
    readings = {name: _readings(storable(name)) for name in names}
    rows: dict[str, list[Row]] = {}
    query = select(cases.c.pk, cases.c.id, cases.c.source, cases.c.revision)
    for row in connection.execute(
        query.where(
            among(cases.c.id, {case_id for ways in readings.values() for _, case_id, _ in ways})
        )
    ):
        rows.setdefault(row.id, []).append(row)
    return {name: _choose(name, ways, rows) for name, ways in readings.items()}


def names_a_revision(name: str) -> bool:
    return any(revision is not None for _, _, revision in _readings(name))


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


_other = cases.alias("other")
OTHER_REVISIONS = select(cases.c.pk, _other.c.pk.label("other_pk")).join(
    _other,
    (_other.c.id == cases.c.id) & (_other.c.source == cases.c.source) & (_other.c.pk != cases.c.pk),
)


def other_revisions(connection: Connection, pks: Iterable[int]) -> list[int]:
    query = OTHER_REVISIONS.where(among(cases.c.pk, pks))
    return [row.other_pk for row in connection.execute(query)]


def mentions_word(connection: Connection, word: str) -> ColumnElement[bool]:
    """In any letter case, and with its accents composed or apart."""
    sqlite = connection.dialect.name == "sqlite"
    spellings = {"id": word, "title": word, "content": orjson.dumps(word).decode()[1:-1]}
    return or_(*(_contains(cases.c[name], text, sqlite) for name, text in spellings.items()))


def _contains(column: ColumnElement[str], text: str, sqlite: bool) -> ColumnElement[bool]:
    if text.isascii():
        # SQLite's LIKE ignores letter case by itself, and lowering a copy of each case is slow.
        return (column.contains if sqlite else column.icontains)(text, autoescape=True)
    # SQLite knows the letter cases only of ASCII, and PostgreSQL only those of its locale.
    if sqlite:
        return func.has_folded(column, folded(text), type_=Boolean)
    forms = {text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)}
    patterns = ("".join(map(_any_letter_case, form)) for form in sorted(forms))
    return column.regexp_match("|".join(patterns))


def _any_letter_case(letter: str) -> str:
    upper = letter.upper()
    # After another letter, a capital sigma is lowered to its final form.
    ways = {letter, upper, letter.lower(), upper.lower(), f"a{upper}".lower()[1:]}
    return f"(?:{'|'.join(map(re.escape, sorted(ways)))})"
