"""Stored labels, and analysts' other actions."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import Connection, func, select

from triage.domain.fields import storable
from triage.domain.label import StoredLabel
from triage.domain.people import acting
from triage.store.cases import OTHER_REVISIONS
from triage.store.changes import record_change
from triage.store.rows import Row, among, insert, rows_of
from triage.store.tables import LABEL_STANDS, actions, cases, decisions, labels, repeated_labels

Deed = Literal["parked", "unparked", "acknowledged", "unacknowledged", "undid"]


def label_histories(
    connection: Connection, case_pks: Iterable[int]
) -> dict[int, list[StoredLabel]]:
    """The labels that have not been undone, oldest first."""
    found = defaultdict(list)
    query = select(labels).where(LABEL_STANDS).order_by(labels.c.pk)
    for row in connection.execute(query.where(among(labels.c.case_pk, case_pks))).mappings():
        found[row["case_pk"]].append(dict(row))
    return found


def newest_label(connection: Connection) -> int:
    """Of those that the reconciler has taken up."""
    query = select(func.max(decisions.c.label_pk)).where(decisions.c.label_pk.is_not(None))
    return connection.scalar(query) or 0


def record_actions(
    connection: Connection,
    deed: Deed,
    details: Mapping[int, Mapping[str, Any]],
    analyst: str | None,
    note: str = "",
) -> None:
    """`details` has, for each case, the columns that are its own."""
    done = {
        "sort": deed,
        "analyst": acting(analyst),
        "note": storable(note),
        "done_at": datetime.now(UTC),
    }
    insert(connection, actions, [{**done, "case_pk": pk, **own} for pk, own in details.items()])
    record_change(connection, "withdrawals" if deed == "undid" else "actions", details)


def standing_actions(
    connection: Connection, case_pks: Collection[int]
) -> tuple[dict[int, Row], dict[int, Row]]:
    """Each case's newest parking, and its newest acknowledgement that has not been taken back."""
    query = select(*actions.c["case_pk", "sort", "subject", "related", "done_at"]).order_by(
        actions.c.pk
    )
    parked: dict[int, Row] = {}
    acknowledged: dict[int, list[Row]] = defaultdict(list)
    for row in connection.execute(query.where(among(actions.c.case_pk, case_pks))):
        if row.sort == "parked":
            parked[row.case_pk] = row
        elif row.sort == "unparked":
            parked.pop(row.case_pk, None)
        elif row.sort == "acknowledged":
            acknowledged[row.case_pk].append(row)
        elif row.sort == "unacknowledged":
            del acknowledged[row.case_pk][-1:]
    return parked, {pk: rows[-1] for pk, rows in acknowledged.items() if rows}


def imported_before(
    connection: Connection, case_pks: Collection[int]
) -> dict[tuple[int, str], int]:
    """For these cases and each verdict: another revision for which an import once had it."""
    repeated = select(repeated_labels.c.origin).where(repeated_labels.c.label_pk == labels.c.pk)
    query = (
        OTHER_REVISIONS.add_columns(labels.c.verdict)
        .join(labels, labels.c.case_pk == OTHER_REVISIONS.selected_columns.other_pk)
        .where(labels.c.origin.is_not(None) | repeated.exists(), among(cases.c.pk, case_pks))
        .order_by(labels.c.pk)
    )
    return {(row.pk, row.verdict): row.other_pk for row in rows_of(connection, query)}


def before_escalation(connection: Connection, case_pks: Collection[int]) -> dict[int, int]:
    """For those of these cases that are in Escalations: their newest revision that is not."""
    other, theirs = OTHER_REVISIONS.selected_columns.other_pk, decisions.alias()
    query = (
        OTHER_REVISIONS.join(decisions, decisions.c.case_pk == cases.c.pk)
        .join(theirs, theirs.c.case_pk == other)
        .where(among(cases.c.pk, case_pks), decisions.c.escalated, ~theirs.c.escalated)
    )
    return dict(rows_of(connection, query.order_by(other)))


def withdrawn_rows(connection: Connection, case_pks: Collection[int]) -> set[tuple[int, str, str]]:
    """Of each imported label that someone has undone by itself: its case, verdict and analyst."""
    query = (
        select(*labels.c["case_pk", "verdict", "analyst"])
        .join(actions, actions.c.label_pk == labels.c.pk)
        .where(labels.c.origin.is_not(None), among(labels.c.case_pk, case_pks))
    )
    return set(map(tuple, rows_of(connection, query)))
