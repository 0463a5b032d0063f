"""The cases decided as attacks, which are listed until someone acknowledges them."""

from sqlalchemy import Connection, case, select

from triage.domain.decision import Decision
from triage.domain.task import Task
from triage.store.decisions import load_decisions
from triage.store.tables import IS_ESCALATED, cases, decisions


def most_severe(connection: Connection, task: Task, limit: int | None) -> list[int]:
    """The most serious verdict first, then the highest severity, then the latest."""
    seriousness = case({name: n for n, name in enumerate(task.verdicts)}, value=decisions.c.verdict)
    query = select(decisions.c.case_pk).join(cases).where(IS_ESCALATED).limit(limit)
    last = (cases.c.severity.desc().nulls_last(), decisions.c.moment.desc().nulls_last())
    return list(connection.scalars(query.order_by(seriousness.desc(), *last, cases.c.pk)))


def escalated_cases(connection: Connection, task: Task, limit: int | None) -> list[Decision]:
    found = load_decisions(connection, pks := most_severe(connection, task, limit))
    return [found[pk] for pk in pks]
