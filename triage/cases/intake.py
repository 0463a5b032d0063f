"""Stores cases. The same content is a duplicate; other content under a known id, a revision."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

import orjson
from sqlalchemy import Connection, func, select

from triage.cases.reading import Incoming
from triage.cases.records import Rejection
from triage.errors import InputError
from triage.progress import Progress
from triage.store import Database, chunks
from triage.store.tables import cases, decisions

_MAX_LISTED = 100


@dataclass
class Added:
    added: int = 0
    duplicates: int = 0
    skipped: int = 0
    rejected: int = 0
    rejections: list[Rejection] = field(default_factory=list)
    """The first hundred."""


def check_source(source: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,60}", source):
        raise InputError(f"The source {source!r} may hold only letters, digits, '.', '_' and '-'.")
    return source


def add_cases(
    database: Database, items: Iterable[Incoming | Rejection], progress: Progress
) -> Added:
    result = Added()
    for chunk in chunks(items):
        rejections = [item for item in chunk if isinstance(item, Rejection)]
        incoming = [item for item in chunk if isinstance(item, Incoming)]
        with database.writing() as connection:
            added = _store(connection, incoming)
        result.added += added
        result.duplicates += len(incoming) - added
        result.rejected += len(rejections)
        result.rejections += rejections[: _MAX_LISTED - len(result.rejections)]
        progress("Reading", result.added + result.duplicates + result.rejected, None)
    return result


def _store(connection: Connection, incoming: list[Incoming]) -> int:
    query = select(cases.c.source, cases.c.id, cases.c.content_hash)
    stored = connection.execute(query.where(cases.c.id.in_({item.case.id for item in incoming})))
    known = set(map(tuple, stored))
    revisions = Counter(key[:2] for key in known)
    last_pk = connection.scalar(select(func.max(cases.c.pk))) or 0
    now = datetime.now(UTC)
    case_rows, decision_rows = [], []
    for item in incoming:
        case = item.case
        if (case.source, case.id, case.content_hash) in known:
            continue
        known.add((case.source, case.id, case.content_hash))
        revisions[case.source, case.id] += 1
        last_pk += 1
        case_rows.append(
            {
                "pk": last_pk,
                "id": case.id,
                "source": case.source,
                "revision": revisions[case.source, case.id],
                "content_hash": case.content_hash,
                "title": case.title,
                "time": case.time,
                "added_at": now,
                "content": orjson.dumps(case.content).decode(),
                "original": item.original.decode(),
            }
        )
        decision_rows.append(
            {
                "case_pk": last_pk,
                "moment": case.time and case.time.timestamp(),
                "day": (case.time or now).date().isoformat(),
                "status": "pending",
                "reason": "No run has looked at this case yet.",
                "contradicted": False,
                "overrules": False,
                "unseen": True,
                "loose": True,
                "stale": True,
            }
        )
    if case_rows:
        connection.execute(cases.insert(), case_rows)
        connection.execute(decisions.insert(), decision_rows)
    return len(case_rows)
