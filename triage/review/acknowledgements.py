"""What has been taken off Escalations, act by act."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, select

from triage.review.incidents import Grouper, Incident
from triage.store import rows_of
from triage.store.tables import actions, cases

_later = actions.alias("later")
_STANDS = (actions.c.sort == "acknowledged") & ~select(_later.c.pk).where(
    _later.c.case_pk == actions.c.case_pk,
    _later.c.pk > actions.c.pk,
    _later.c.sort.in_(["acknowledged", "unacknowledged"]),
).exists()


@dataclass(frozen=True)
class Acknowledgement:
    analyst: str
    done_at: datetime
    incident: Incident


def list_acknowledgements(
    connection: Connection, limit: int, *conditions: ColumnElement[bool]
) -> list[Acknowledgement]:
    """Those that have not been taken back, newest first."""
    acts = select(*actions.c["analyst", "done_at"]).where(_STANDS, *conditions).distinct()
    found = []
    for analyst, at in rows_of(connection, acts.order_by(actions.c.done_at.desc()).limit(limit)):
        grouper = Grouper(connection, still_acknowledged(connection, analyst, at))
        found.append(Acknowledgement(analyst, at, grouper.describe(grouper.rows)))
    return found


def still_acknowledged(connection: Connection, analyst: str, done_at: datetime) -> list[int]:
    """The cases of one act, the most severe first. Its rows share their time."""
    query = select(actions.c.case_pk).join(cases)
    query = query.where(actions.c.done_at == done_at, actions.c.analyst == analyst, _STANDS)
    order = (cases.c.severity.desc().nulls_last(), cases.c.time.desc().nulls_last(), cases.c.pk)
    return list(connection.scalars(query.order_by(*order)))
