"""How far each destination has got."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from triage.domain.config import Config
from triage.domain.wording import counted
from triage.store.tables import decisions, deliveries, destinations

_TRIES_UNREMARKED = 2


@dataclass(frozen=True)
class DestinationState:
    name: str
    owed: int
    """Cases that wait to be sent, as of its last look."""
    given_up: int
    """Cases that the product turned out not to have."""
    sent_at: datetime | None
    problem: str | None


def destination_problems(connection: Connection, config: Config) -> dict[str, str]:
    if not (names := [own.name for own in config.destinations]):
        return {}
    stuck = deliveries.c.due.is_not(None) & (deliveries.c.tries > _TRIES_UNREMARKED)
    query = select(deliveries.c.destination, func.count(), func.min(deliveries.c.problem))
    query = query.where(deliveries.c.destination.in_(names), stuck)
    found = {
        name: f"The destination {name} has not taken {counted(count, 'case')}: {problem}."
        for name, count, problem in connection.execute(query.group_by(deliveries.c.destination))
    }
    whole = select(*destinations.c["name", "problem"]).where(destinations.c.name.in_(names))
    return found | {name: problem for name, problem in connection.execute(whole) if problem}


def destination_states(connection: Connection, config: Config) -> list[DestinationState]:
    rows = {row.name: row for row in connection.execute(select(destinations))}
    problems, found = destination_problems(connection, config), []
    for name in (own.name for own in config.destinations):
        ended = deliveries.c.due.is_(None) & deliveries.c.problem.is_not(None)
        counts = select(func.count(deliveries.c.due), func.count().filter(ended))
        owed, given_up = connection.execute(counts.where(deliveries.c.destination == name)).one()
        sent_at = rows[name].sent_at if name in rows else None
        found.append(DestinationState(name, owed, given_up, sent_at, problems.get(name)))
    return found


def forget_pruned(connection: Connection) -> None:
    """SQLite may give their numbers to new cases."""
    kept = select(decisions.c.case_pk).where(decisions.c.case_pk == deliveries.c.case_pk)
    connection.execute(deliveries.delete().where(~kept.exists()))
