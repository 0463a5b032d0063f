"""Who has been shown a spot check's verdict. An attack cannot wait, so Escalations shows it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from sqlalchemy import ColumnElement, Connection, select

from triage.domain.decision import Decision, blinded, can_wait_for_check
from triage.domain.fields import storable
from triage.store.database import Database
from triage.store.rows import among, rows_of, upsert
from triage.store.tables import IS_ESCALATED, actions, decisions, shown_verdicts

ANYONE = ""


def note_shown(database: Database, shown: Iterable[Decision], person: str = ANYONE) -> None:
    """It changes no decision, and writes only if a spot check's verdict is new to that person."""
    if pks := {d.serial for d in shown if d.lane == "spot-check" and d.verdict}:
        _note(database, among(decisions.c.case_pk, pks), person)


def hand_out(database: Database, found: Iterable[Decision], dismissal: str) -> Iterator[Decision]:
    """To a program, which may show anyone what it gets."""
    for decision in found:
        shown = blinded(decision) if can_wait_for_check(decision, dismissal) else decision
        note_shown(database, [shown])
        yield shown


def note_escalations_shown(database: Database, person: str = ANYONE) -> None:
    """The same for all of them, as an incident stands for more cases than it names."""
    _note(database, IS_ESCALATED, person)


def _note(database: Database, which: ColumnElement[bool], person: str) -> None:
    known = select(shown_verdicts).where(
        shown_verdicts.c.case_pk == decisions.c.case_pk, shown_verdicts.c.person == storable(person)
    )
    checks = (decisions.c.status == "review") & (decisions.c.lane == "spot-check")
    with database.reading() as connection:
        query = select(decisions.c.case_pk).where(checks, which, ~known.exists())
        rows = [{"case_pk": pk, "person": storable(person)} for pk in connection.scalars(query)]
    if rows:
        with database.writing() as connection:
            upsert(connection, shown_verdicts, rows)


def shown_to(connection: Connection, case_pks: Collection[int]) -> dict[int, set[str]]:
    """Whoever acknowledged a case knew it for an attack too."""
    listed = select(shown_verdicts).where(among(shown_verdicts.c.case_pk, case_pks))
    acknowledged = select(*actions.c["case_pk", "analyst"]).where(
        among(actions.c.case_pk, case_pks), actions.c.sort == "acknowledged"
    )
    found = defaultdict(set)
    for pk, person in rows_of(connection, listed.union(acknowledged)):
        found[pk].add(person)
    return found
