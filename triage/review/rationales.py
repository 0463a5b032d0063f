"""For exports: who labelled each case and why, and what each vote said."""

from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import select

from triage.domain.decision import Decision
from triage.store import Database, among, chunks, rows_of
from triage.store.tables import decisions, labels, votes
from triage.store.votes import load_rounds

RATIONALES = ("analyst", "analyst_reason", "votes")
_SAID = ("member", "run", "verdict", "rationale", "error")


def with_rationales(
    database: Database, found: Iterable[Decision]
) -> Iterator[tuple[Decision, dict[str, Any]]]:
    """The votes are those that count now, which may have been cast on a twin."""
    query = select(*decisions.c["case_pk", "group_key"], *labels.c["analyst", "reason"])
    query = query.outerjoin(labels, labels.c.pk == decisions.c.label_pk)
    for chunk in chunks(found, 500):
        with database.reading() as connection:
            wanted = among(decisions.c.case_pk, [decision.serial for decision in chunk])
            rows = {row.case_pk: row for row in rows_of(connection, query.where(wanted))}
            rounds = load_rounds(connection, {row.group_key or "" for row in rows.values()})
            pks = [vote.pk for r in rounds.values() for vote in r.first.votes + r.second.votes]
            cast = select(*votes.c["pk", *_SAID]).where(among(votes.c.pk, pks))
            said = {pk: dict(zip(_SAID, v, strict=True)) for pk, *v in rows_of(connection, cast)}
        for decision in (decision for decision in chunk if decision.serial in rows):
            row = rows[decision.serial]
            held = rounds[row.group_key or ""]
            given = [
                {"round": number, **said[vote.pk]}
                for number, one in enumerate((held.first, held.second), 1)
                for vote in one.votes
                # A spot check is asked blind.
                if decision.lane != "spot-check"
            ]
            yield decision, dict(zip(RATIONALES, (row.analyst, row.reason, given), strict=True))
