"""Stores analysts' labels, and re-decides their recurrences in the same transaction."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, func, select

from triage.cases.fields import storable
from triage.deciding.decide import OTHER_REVISIONS, columns
from triage.deciding.docket import Docket
from triage.deciding.policy import Evidence, route
from triage.deciding.trust import review_trust
from triage.store import Row, chunks, update_each
from triage.store.tables import cases, decisions, labels


@dataclass(frozen=True)
class NewLabel:
    case_pk: int
    verdict: str
    analyst: str
    reason: str = ""


def record_labels(
    docket: Docket, connection: Connection, new: Sequence[NewLabel], origin: str | None = None
) -> int:
    """Store the labels that say something new, and return how many those were."""
    first = (connection.scalar(select(func.max(labels.c.pk))) or 0) + 1
    stored = 0
    for chunk in chunks(new):
        docket.file(connection, [label.case_pk for label in chunk])
        stored += _store(
            connection, docket.config.task.verdicts, chunk, origin, first, first + stored
        )
    if stored:
        docket.recall.refresh_around(connection, first)
        review_trust(connection, docket.config)
        docket.decide(connection)
    return stored


def _store(
    connection: Connection,
    verdicts: Sequence[str],
    new: list[NewLabel],
    origin: str | None,
    batch_start: int,
    next_pk: int,
) -> int:
    pks = {label.case_pk for label in new}
    query = select(decisions).where(decisions.c.case_pk.in_(pks))
    before = {row.case_pk: row for row in connection.execute(query)}
    standing: dict[int, dict[str, tuple[str, str]]] = defaultdict(dict)
    for old in connection.execute(
        select(labels).where(labels.c.case_pk.in_(pks)).order_by(labels.c.pk)
    ):
        _apply(standing[old.case_pk], old.analyst, old.verdict, old.reason, old.settles)
    rows: list[dict[str, Any]] = []
    changes = {}
    for label in new:
        pk, was = label.case_pk, before[label.case_pk]
        analyst, reason = storable(label.analyst), storable(label.reason)
        first_here = pk not in changes
        # Only someone who could see the conflict can end it.
        settles = first_here and was.status == "review" and 0 < (was.label_pk or 0) < batch_start
        if not settles and standing[pk].get(analyst) == (label.verdict, reason):
            continue
        _apply(standing[pk], analyst, label.verdict, reason, settles)
        rows.append(
            {
                "pk": next_pk + len(rows),
                "case_pk": pk,
                "verdict": label.verdict,
                "analyst": analyst,
                "reason": reason,
                "settles": settles,
                "origin": origin,
                "given_at": datetime.now(UTC),
                **_machine_decision(was if first_here else None),
            }
        )
        evidence = Evidence(labels=frozenset(verdict for verdict, _ in standing[pk].values()))
        changes[pk] = columns(route(evidence, verdicts)) | {
            "label_pk": rows[-1]["pk"],
            "panel": None,
        }
    if rows:
        connection.execute(labels.insert(), rows)
        update_each(connection, decisions, changes)
        _mark_dependants_stale(
            connection, list(changes), any(before[pk].label_pk for pk in changes)
        )
    return len(rows)


def _apply(
    standing: dict[str, tuple[str, str]], analyst: str, verdict: str, reason: str, settles: bool
) -> None:
    """Each analyst's newest label stands, until someone settles a conflict among them."""
    if settles:
        standing.clear()
    standing[analyst] = (verdict, reason)


def _machine_decision(was: Row | None) -> dict[str, Any]:
    if was is None or was.panel is None:
        return {"spot_check": False, "machine_source": None, "machine_verdict": None, "panel": None}
    return {
        "spot_check": was.lane == "spot-check",
        "machine_source": was.decided_by,
        "machine_verdict": was.verdict,
        "panel": was.panel,
    }


def _mark_dependants_stale(connection: Connection, case_pks: list[int], relabelled: bool) -> None:
    revisions = connection.execute(OTHER_REVISIONS.where(cases.c.pk.in_(case_pks)))
    update_each(connection, decisions, {row.other_pk: {"stale": True} for row in revisions})
    if relabelled:
        # A second round may have leant on the label that was replaced.
        connection.execute(
            decisions.update().where(decisions.c.decided_by == "memory"), {"stale": True}
        )
