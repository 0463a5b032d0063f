"""Stores cases. The same content is a duplicate; other content under a known id, a revision."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, func, select

from triage.cases.dispositions import History
from triage.cases.duplicates import EarlierCases, KnownCases, Revision, earlier_cases
from triage.cases.items import PARTS, Incoming, Item, Packed, Taken, Unread
from triage.cases.record import Rejection
from triage.cases.rereading import Rereader
from triage.domain.case import reference
from triage.domain.config import Config
from triage.domain.errors import InputError
from triage.domain.progress import Progress
from triage.domain.source import SOURCE_NAME
from triage.store import Database, among, insert, rows_of
from triage.store.decisions import open_decisions
from triage.store.tables import cases

_MAX_LISTED, MAX_REFS = 100, 10_000
_BATCH, _BATCH_BYTES = 2000, 16 << 20


@dataclass
class Added:
    added: int = 0
    duplicates: int = 0
    skipped: int = 0
    rejected: int = 0
    rejections: list[Rejection] = field(default_factory=list)
    """The first hundred."""
    refs: list[str] = field(default_factory=list)
    """Of the first ten thousand that were added or duplicates, in the order given."""
    labels: int = 0
    unknown_dispositions: Counter[str] = field(default_factory=Counter)
    fields: dict[str, Counter[str]] = field(default_factory=lambda: {p: Counter() for p in PARTS})
    """For the id, title, time and severity: how many records had it at each path; "" is nowhere."""
    unread: Counter[Unread] = field(default_factory=Counter)
    """Times and severities that could not be understood: the first in each field, and how many."""

    def note_fields(self, taken: Counter[Taken]) -> None:
        for (paths, unread), count in taken.items():
            for part, path in zip(PARTS, paths, strict=True):
                self.fields[part][path] += count
            for one in unread:
                self.unread[next((u for u in self.unread if u[:2] == one[:2]), one)] += count

    @property
    def counts(self) -> dict[str, int]:
        return {n: getattr(self, n) for n in ("added", "duplicates", "skipped", "rejected")}


def check_source(source: str | None) -> str | None:
    if source is not None and not re.fullmatch(SOURCE_NAME, source):
        raise InputError(f"The source {source!r} may hold only letters, digits, '.', '_' and '-'.")
    return source


def add_cases(
    database: Database, config: Config, items: Iterable[Item], history: History, progress: Progress
) -> Added:
    result = Added(unknown_dispositions=history.unknown)
    rereader = Rereader(config.task, config.source)
    for chunk in _batches(items):
        rejections = [item for item in chunk if isinstance(item, Rejection)]
        if batch := [item for item in chunk if isinstance(item, Packed)]:
            with _writing(database, rereader, progress) as (connection, earlier):
                known = KnownCases(connection, rereader, earlier, batch)
                added, revisions = _store(connection, batch, known, history)
            listed = revisions[: MAX_REFS - len(result.refs)]
            result.refs += (reference(one.source, one.id, one.number) for one in listed)
            result.added += added
            result.duplicates += len(batch) - added
            result.note_fields(Counter(case.taken for case in batch))
        result.rejected += len(rejections)
        result.skipped += len(chunk) - len(batch) - len(rejections)
        result.rejections += rejections[: _MAX_LISTED - len(result.rejections)]
        progress("Reading", sum(result.counts.values()), None)
    if covered := history.covered():
        with database.reading() as connection:
            history.self_judged = _self_judged(connection, rereader, covered)
    return result


@contextmanager
def _writing(
    database: Database, rereader: Rereader, progress: Progress
) -> Iterator[tuple[Connection, EarlierCases]]:
    """Once the earlier cases are indexed, which takes short turns so that others can write."""
    while True:
        with database.writing() as connection:
            earlier = earlier_cases(connection, rereader)
            if earlier.indexed == earlier.last_pk:
                yield connection, earlier
                return
        progress("Checking stored cases", earlier.indexed, earlier.last_pk)


def _batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    size = 0
    for given in items:
        batch.append(item := given.packed() if isinstance(given, Incoming) else given)
        size += len(item.original) if isinstance(item, Packed) else 0
        if len(batch) == _BATCH or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _self_judged(
    connection: Connection, rereader: Rereader, alerts: set[tuple[str, str]]
) -> set[tuple[str, str]]:
    """Those of these alerts that were stored with a verdict of their own."""
    query = select(*cases.c["source", "id", "original"])
    return {
        (source, case_id)
        for source, case_id, original in rows_of(
            connection, query.where(among(cases.c.id, {case_id for _, case_id in alerts}))
        )
        if (item := rereader.read(original))
        and (own := item.disposition)
        and (own.verdict or own.withdrawn)
    }


def _store(
    connection: Connection, batch: list[Packed], known: KnownCases, history: History
) -> tuple[int, list[Revision]]:
    """Returns how many were new, and the revision that each is."""
    last_pk = connection.scalar(select(func.max(cases.c.pk))) or 0
    now = datetime.now(UTC)
    revisions = []
    case_rows: list[dict[str, Any]] = []
    for case in batch:
        revisions.append(revision := known.enter(case, last_pk + 1))
        if case.disposition:
            history.note(revision.source, revision.id, revision.number, case.disposition)
        if revision.pk <= last_pk:
            continue
        last_pk += 1
        case_rows.append(
            {
                "pk": last_pk,
                "id": revision.id,
                "source": case.source,
                "revision": revision.number,
                "content_hash": case.content_hash,
                "title": case.title,
                "time": case.time,
                "severity": case.severity,
                "added_at": now,
                "content": case.content,
                "original": case.original,
                "set_aside": case.set_aside,
            }
        )
    if case_rows:
        insert(connection, cases, case_rows)
        open_decisions(connection, {row["pk"]: row["time"] for row in case_rows}, now)
    return len(case_rows), revisions
