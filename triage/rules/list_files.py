"""Reads a named list: a table with headings, or one entry on each line."""

import re
from pathlib import Path

from memory.lists import IDENTIFYING, NamedList
from memory.noise import name_words
from triage.cases.records import (
    Input,
    Record,
    Rejection,
    Upload,
    name_of,
    read_records,
)
from triage.domain.errors import InputError
from triage.domain.fields import flatten, storable

MAX_ENTRIES = 1_000_000
_HEADING = re.compile(r"(?:[a-z]+ )?(?:name|value|entry|entries|item|id|list|text|vip|scanner)s?")
_NO_PART = re.compile(r"^[-*•]\s+|^#.*|\s+#\s.*")
_ADDRESS = re.compile(r"[\d.]+/?\d*|[\da-fA-F]*:[\da-fA-F:]+/?\d*|\S+@\S+")


def read_list(given: Input, name: str) -> NamedList:
    """Any fault refuses it whole, as part of a list would change what rules match."""
    records: list[Record] = []
    for record in read_records(given):
        if isinstance(record, Rejection):
            raise InputError(str(record))
        if len(records) == MAX_ENTRIES:
            raise InputError(f"{name_of(given)}: over {MAX_ENTRIES:,} entries")
        records.append(record)
    if not records:
        records = _lone_entry(given, name)
    cells = [{storable(k): storable(v).strip() for k, v in flatten(r.values)} for r in records]
    headings = records[0].headings if records else ()
    filled = dict.fromkeys(heading for row in cells for heading in row)
    columns = [*filter(filled.__contains__, headings), *(h for h in filled if h not in headings)]
    rows = [[row.get(heading, "") for heading in columns] for row in cells if any(row.values())]
    if len(columns) == 1 and headings:
        columns, rows = _single_column(name_of(given), name, [columns, *rows])
    elif headings and columns and _ADDRESS.fullmatch(columns[0]):
        raise InputError(
            f"{name_of(given)}: its first row is no header. Name the columns above it."
        )
    rows = [row for row in rows if any(row[1:]) or not row[0].startswith("#")]
    if not rows:
        raise InputError(f"{name_of(given)}: no entries under a heading such as user, host or ip")
    return NamedList(columns, [list(row) for row in dict.fromkeys(map(tuple, rows))])


def _single_column(
    file: str, name: str, rows: list[list[str]]
) -> tuple[list[str], list[list[str]]]:
    """Its heading, which it may lack, and its entries without comments and bullets."""
    rows = [[entry] for (line,) in rows if (entry := _NO_PART.sub("", line))]
    if rows and _is_heading(rows[0][0], name, rows[1:]):
        return rows[0], rows[1:]
    # Otherwise a title and the heading would be entries, for rules to match.
    if rows[1:] and " " in rows[0][0] and _is_heading(rows[1][0], name, []):
        raise InputError(
            f"{file}: {rows[0][0][:40]!r} stands above the heading {rows[1][0]!r}. "
            "Delete it, or begin it with #."
        )
    return ["entry"], rows


def _is_heading(text: str, name: str, rows: list[list[str]]) -> bool:
    """A first line that may be an entry is one: a spare entry does less harm than a lost one."""
    words = name_words(text)
    if re.fullmatch(r"[A-Za-z_ -]+(?:256|v4|v6)?", text) is None:
        return False
    named = IDENTIFYING.fullmatch(words) or IDENTIFYING.fullmatch(words.partition(" ")[2])
    unlike = rows and all(_ADDRESS.fullmatch(entry) and "@" not in entry for (entry,) in rows)
    return bool(named or _HEADING.fullmatch(words) or text.lower() in (name, name[:-1]) or unlike)


def _lone_entry(given: Input, name: str) -> list[Record]:
    """A file of one line has been read as a header with no rows."""
    if not isinstance(given, str | Path | Upload):
        return []
    if isinstance(given, Upload):
        given.file.seek(0)
    head = given.file.read(300) if isinstance(given, Upload) else Path(given).read_bytes()[:300]
    text = head.decode("utf-8-sig", errors="replace").strip()
    is_entry = re.fullmatch(r"[\w.:/@\\-]+", text) and not _is_heading(text, name, [])
    return [Record(name_of(given), {"entry": text})] if is_entry else []
