"""Which of an alert's revisions speaks for it in the product, where it is one alert."""

from typing import NamedTuple

from sqlalchemy import Connection, select

from triage.domain.decision import Decision
from triage.domain.label import verdicts_given
from triage.domain.task import Task
from triage.store.decisions import load_decisions
from triage.store.labels import label_histories, standing_actions
from triage.store.tables import cases, decisions


class Governing(NamedTuple):
    decision: Decision
    escalated: bool
    attack_label: str | None = None
    """The verdict of an analyst's label on it that stands, if that is no dismissal."""
    acknowledged: bool = False
    """It was taken off Escalations as an attack, and is one still."""
    overruled: int | None = None
    """The newest revision, if that one was dismissed."""


def governing(connection: Connection, any_revision: Decision, task: Task) -> Governing:
    """An attack outranks a dismissal, also once it has been acknowledged."""
    same = (cases.c.id == any_revision.id) & (cases.c.source == any_revision.source)
    query = select(decisions.c.case_pk, decisions.c.escalated).join(cases).where(same)
    rows = connection.execute(query.order_by(cases.c.revision.desc())).all()
    pks = [row.case_pk for row in rows]
    found, histories = load_decisions(connection, pks), label_histories(connection, pks)
    _, acknowledged = standing_actions(connection, pks)
    attacks = task.verdicts[1:]
    newest_first = []
    for pk, escalated in rows:
        given = verdicts_given(histories[pk])
        label = next((verdict for verdict in reversed(attacks) if verdict in given), None)
        taken = pk in acknowledged and found[pk].verdict in attacks
        newest_first.append(Governing(found[pk], escalated, label, taken))
    candidates = [one for one in newest_first if one.attack_label]
    candidates += [one for one in newest_first if one.escalated]
    for one in newest_first:
        # A machine's attack yields to an analyst who has seen a later revision.
        if one.decision.decided_by == "analyst":
            break
        if one.acknowledged or _verdict(one.decision) in attacks:
            candidates.append(one)
    newest = newest_first[0]
    if not candidates or candidates[0] is newest:
        return newest
    dismissed = _verdict(newest.decision) == task.dismissal
    return candidates[0]._replace(overruled=newest.decision.revision if dismissed else None)


def _verdict(decision: Decision) -> str | None:
    """A best guess is none, and a spot check's is secret."""
    return None if decision.status in ("pending", "review") else decision.verdict
