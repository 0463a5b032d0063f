"""Stored evaluations."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import orjson
from sqlalchemy import func, select

from memory.digest import digest
from triage.domain.errors import InputError
from triage.evaluation.baseline import read_baseline
from triage.evaluation.comparison import Outcomes
from triage.evaluation.metrics import Figures
from triage.store import Database
from triage.store.tables import evaluations


@dataclass(frozen=True)
class Stored:
    number: int
    name: str | None
    made_at: datetime
    summary: Figures


def store(database: Database, name: str | None, summary: Figures, outcomes: Outcomes) -> int:
    """Keep an evaluation, and return its number. Repeating one adds nothing."""
    row = {
        "name": name,
        "summary": orjson.dumps(summary).decode(),
        "outcomes": orjson.dumps(outcomes).decode(),
    }
    fingerprint = digest(*(value or "" for value in row.values()))
    with database.writing() as connection:
        newest = select(func.max(evaluations.c.number))
        known = connection.scalar(newest.where(evaluations.c.fingerprint == fingerprint))
        # A name means its newest evaluation, so an older twin will not do for a named one.
        if known and (
            name is None or known == connection.scalar(newest.where(evaluations.c.name == name))
        ):
            return int(known)
        number = int(connection.scalar(newest) or 0) + 1
        made = {"number": number, "fingerprint": fingerprint, "made_at": datetime.now(UTC)}
        connection.execute(evaluations.insert(), row | made)
        return number


def list_stored(database: Database) -> list[Stored]:
    query = select(*evaluations.c["number", "name", "made_at", "summary"]).order_by(
        evaluations.c.number
    )
    with database.reading() as connection:
        return [
            Stored(r.number, r.name, r.made_at, orjson.loads(r.summary))
            for r in connection.execute(query)
        ]


def load_outcomes(database: Database, which: str) -> Outcomes:
    """By number, the newest with this name, or else from a baseline file."""
    numbered = which.isdecimal() and len(which) < 9
    chosen = evaluations.c.number == int(which) if numbered else evaluations.c.name == which
    with database.reading() as connection:
        query = select(evaluations.c.outcomes).where(chosen).order_by(evaluations.c.number.desc())
        if (found := connection.scalar(query.limit(1))) is not None:
            return dict(orjson.loads(found))
    with suppress(OSError):
        return read_baseline(Path(which))
    raise InputError(f"There is no evaluation or file {which!r}. See `triage evals list`.")
