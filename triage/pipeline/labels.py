"""Stores analysts' labels, with what the machine had said until then."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, select

from triage.domain.fields import storable
from triage.domain.label import NewLabel, StoredLabel, repeated_by, standing
from triage.domain.people import OTHER_WINDOW
from triage.domain.related import kinds_of
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.related import related_to
from triage.store import Row, among, chunks, insert, last_pk, rows_of, upsert
from triage.store.backlog import Priority, Step, mark_cases_by
from triage.store.changes import record_change
from triage.store.labels import label_histories
from triage.store.shown import ANYONE, shown_to
from triage.store.tables import decisions, draws, labels, repeated_labels


def record_labels(
    pipeline: Pipeline, connection: Connection, new: Sequence[NewLabel]
) -> list[StoredLabel]:
    """Within `changing`: store the labels that say something new, and return them."""
    first = last_pk(connection, labels) + 1
    stored: list[StoredLabel] = []
    for chunk in chunks(new):
        before = _read(pipeline, connection, [label.case_pk for label in chunk])
        rows = _rows(
            connection, pipeline.config.memory.window, chunk, before, first, first + len(stored)
        )
        insert(connection, labels, rows)
        stored += rows
    record_change(connection, "labels", {label["case_pk"] for label in stored})
    return stored


def _read(pipeline: Pipeline, connection: Connection, case_pks: list[int]) -> dict[int, Row]:
    """The cases' decisions. Those without a pattern get one, as their related alerts are stored."""
    drawn = (draws.c[name].label(f"drawn_{name}") for name in ("source", "verdict", "panel"))
    query = (
        select(decisions, *drawn)
        .outerjoin(draws, draws.c.case_pk == decisions.c.case_pk)
        .where(among(decisions.c.case_pk, case_pks))
    )
    rows = rows_of(connection, query)
    if unread := [row.case_pk for row in rows if row.pattern is None]:
        mark_cases_by(connection, Step.PATTERN, "case_pk", unread, Priority.ACTED_ON)
        pipeline.settle(connection)
        rows = rows_of(connection, query)
    return {row.case_pk: row for row in rows}


def _rows(
    connection: Connection,
    window: float,
    new: list[NewLabel],
    before: dict[int, Row],
    batch_start: int,
    next_pk: int,
) -> list[StoredLabel]:
    histories = label_histories(connection, before)
    related = related_to(connection, list(before.values()), window)
    shown = shown_to(connection, before)
    rows: list[StoredLabel] = []
    repeats = []
    for label in new:
        history = histories[label.case_pk]
        was = None if history and history[-1]["pk"] >= batch_start else before[label.case_pk]
        seen = batch_start - 1 if label.saw is None else label.saw
        # Only someone who could see the conflict can end it, which a spreadsheet cannot.
        in_sight = was and not label.origin and 0 < (was.label_pk or 0) <= seen
        row: StoredLabel = vars(label) | {
            "pk": next_pk + len(rows),
            "analyst": storable(label.analyst),
            "reason": storable(label.reason),
            "settles": bool(was and in_sight and was.status == "review"),
            "related": kinds_of(related[label.case_pk]),
            "given_at": datetime.now(UTC),
            **_machine_decision(was, shown[label.case_pk].isdisjoint((label.analyst, ANYONE))),
        }
        del row["saw"]
        own = standing(history).get(row["analyst"])
        if own and label.saw is not None and own["pk"] > seen and own["verdict"] != label.verdict:
            # Two people may share a name, and a stale page must not replace a label unseen.
            row["analyst"] += OTHER_WINDOW
        if (same := repeated_by(row, history)) is None:
            rows.append(row)
            history.append(row)
        elif label.origin not in (None, same["origin"]):
            repeats.append({"label_pk": same["pk"], "origin": label.origin})
    upsert(connection, repeated_labels, repeats)
    return rows


def _machine_decision(was: Row | None, blind: bool) -> dict[str, Any]:
    if was is None or was.panel is None:
        return {"spot_check": False, "machine_source": None, "machine_verdict": None, "panel": None}
    # A check is of what was drawn, though a precedent may have decided the case since.
    checked = was.lane == "spot-check" and was.drawn_source
    return {
        "spot_check": was.lane == "spot-check" and blind,
        "machine_source": was.drawn_source if checked else was.decided_by,
        "machine_verdict": was.drawn_verdict if checked else was.verdict,
        "panel": was.drawn_panel if checked else was.panel,
    }
