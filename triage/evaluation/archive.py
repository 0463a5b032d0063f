"""Stored evaluations, and the paired comparison of two."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import orjson
from sqlalchemy import func, select

from memory.digest import digest
from triage.domain.errors import InputError
from triage.evaluation.metrics import UNMEASURED, Figures
from triage.evaluation.statistics import mcnemar
from triage.store import Database
from triage.store.tables import evaluations

Outcomes = dict[str, list[Any]]
"""Columns of equal length: `id`, `verdict`, and a flag for each of the `MEASURES` taken."""

MEASURES = ("flip", "split", "wrong", "missed")
SIGNIFICANT = 0.05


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
    """By number, or the newest with this name."""
    numbered = which.isdecimal() and len(which) < 9
    chosen = evaluations.c.number == int(which) if numbered else evaluations.c.name == which
    with database.reading() as connection:
        query = select(evaluations.c.outcomes).where(chosen).order_by(evaluations.c.number.desc())
        if (found := connection.scalar(query.limit(1))) is None:
            raise InputError(
                f"There is no evaluation {which!r}. `triage evals list` shows them all."
            )
    return dict(orjson.loads(found))


def compare(before: Outcomes, after: Outcomes) -> Figures:
    """Case by case, on the cases that both measured, with McNemar's exact test."""
    rows = {case_id: row for row, case_id in enumerate(before["id"])}
    pairs = [
        (case_id, rows[case_id], row) for row, case_id in enumerate(after["id"]) if case_id in rows
    ]
    if not pairs:
        raise InputError("The two evaluations have no case in common.")
    measures = {}
    for measure in (name for name in MEASURES if name in before and name in after):
        flags = [
            (case_id, before[measure][old], after[measure][new]) for case_id, old, new in pairs
        ]
        if flags := [entry for entry in flags if UNMEASURED not in entry[1:]]:
            fixed = [case_id for case_id, old, new in flags if old > new]
            broken = [case_id for case_id, old, new in flags if old < new]
            p_value = mcnemar(len(fixed), len(broken))
            direction = "better" if len(fixed) > len(broken) else "worse"
            measures[measure] = {
                "cases": len(flags),
                "before": sum(old for _, old, _ in flags),
                "after": sum(new for _, _, new in flags),
                "p_value": p_value,
                "change": direction if p_value < SIGNIFICANT else "no clear change",
                "fixed": fixed,
                "broken": broken,
            }
    changed = [
        {"id": case_id, "before": before["verdict"][old], "after": after["verdict"][new]}
        for case_id, old, new in pairs
        if before["verdict"][old] != after["verdict"][new]
    ]
    return {"cases": len(pairs), "measures": measures, "changed_verdicts": changed}
