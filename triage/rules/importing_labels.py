"""Stores the labels of an import."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from triage.domain.errors import InputError
from triage.domain.label import NewLabel, standing
from triage.pipeline.labels import record_labels
from triage.pipeline.pipeline import Pipeline
from triage.rules.feedback_rows import FeedbackRow
from triage.rules.imported import Conflict, Imported
from triage.store import among, insert
from triage.store.cases import find_cases, names_a_revision
from triage.store.labels import before_escalation, imported_before, label_histories, withdrawn_rows
from triage.store.tables import held_labels


def store_labels(
    pipeline: Pipeline, connection: Connection, rows: Sequence[FeedbackRow], result: Imported
) -> None:
    origin, found = result.number, _find_as_typed(connection, [row.id for row in rows])
    here = [(row, pk) for row in rows if isinstance(pk := found[row.id], int)]
    plain = [pk for row, pk in here if not names_a_revision(row.id)]
    # Nothing shows that a row's analyst saw the change that made an attack of the case.
    dismissal = pipeline.config.task.dismissal
    earlier = {(pk, dismissal): old for pk, old in before_escalation(connection, plain).items()}
    earlier |= imported_before(connection, plain)
    new, names = [], {}
    for row, newest in here:
        # An old row of a growing spreadsheet is about the revision that its analyst saw.
        seen = None if names_a_revision(row.id) else earlier.get((newest, row.verdict or ""))
        result.revised += [row.id] * bool(seen)
        new.append(NewLabel(seen or newest, row.verdict or "", row.analyst, row.comment, origin))
        names[seen or newest] = row.id
    # Nor does an old row bring back a label that a lead has withdrawn.
    withdrawn = withdrawn_rows(connection, names)
    new = [n for n in new if (n.case_pk, n.verdict, n.analyst) not in withdrawn]
    stored = record_labels(pipeline, connection, new)
    result.labels, result.unchanged = len(stored), len(here) - len(stored)
    histories = label_histories(connection, {label["case_pk"] for label in stored})
    result.conflicts = [
        Conflict(names[label["case_pk"]], label["verdict"], other["analyst"], other["verdict"])
        for label in stored
        for other in standing(histories[label["case_pk"]]).values()
        if other["verdict"] != label["verdict"] and other["pk"] < label["pk"]
    ]
    absent = [row for row in rows if not isinstance(found[row.id], int)]
    held = [
        {
            "origin": origin,
            "id": r.id,
            "verdict": r.verdict,
            "analyst": r.analyst,
            "reason": r.comment,
        }
        for r in absent
    ]
    insert(connection, held_labels, held)
    result.waiting = [row.id for row in absent]


def _find_as_typed(connection: Connection, names: list[str]) -> dict[str, int | InputError]:
    """A spreadsheet may have an id all in capitals, or with none."""
    found = find_cases(connection, names)
    absent = (name for name, pk in found.items() if not isinstance(pk, int))
    swapped = {name.swapcase(): name for name in absent if name.isupper() or name.islower()}
    others = find_cases(connection, list(swapped))
    return found | {swapped[name]: pk for name, pk in others.items() if isinstance(pk, int)}


def apply_held(pipeline: Pipeline) -> None:
    """Label the cases that have arrived since their feedback did."""
    with pipeline.database.reading() as connection:
        names = list(connection.scalars(select(held_labels.c.id)))
        if not any(isinstance(pk, int) for pk in _find_as_typed(connection, names).values()):
            return
    pipeline.reconcile()
    with pipeline.changing() as connection:
        held = connection.execute(select(held_labels).order_by(held_labels.c.pk)).all()
        found = _find_as_typed(connection, [row.id for row in held])
        due = {
            row.pk: NewLabel(pk, row.verdict, row.analyst, row.reason, row.origin)
            for row in held
            if isinstance(pk := found[row.id], int)
        }
        record_labels(pipeline, connection, list(due.values()))
        connection.execute(held_labels.delete().where(among(held_labels.c.pk, due)))
