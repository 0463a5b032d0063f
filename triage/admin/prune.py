"""Deletes old cases that nobody has labelled, with all that only they used."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, func, select, union

from triage.domain.config import Config
from triage.domain.progress import Progress
from triage.store import among, rows_of, set_state
from triage.store.cases import OTHER_REVISIONS
from triage.store.changes import record_change
from triage.store.database import Database
from triage.store.rows import chunks
from triage.store.tables import (
    actions,
    ballots,
    cases,
    decisions,
    draws,
    due_cases,
    due_patterns,
    escalations,
    gists,
    groups,
    labels,
    mentions,
    novelties,
    opinions,
    patterns,
    recalls,
    shown_verdicts,
    sightings,
    texts,
    votes,
)


@dataclass(frozen=True)
class Pruned:
    deleted: int
    waiting: int
    """Old and unlabelled, but kept: open, or an escalation that nobody has acknowledged."""


def prune(
    database: Database,
    config: Config,
    before: datetime,
    waiting: bool,
    dry_run: bool,
    progress: Progress,
) -> Pruned:
    """With `waiting`, the cases that still wait for someone go too."""
    other = cases.alias()
    # A case is kept with all its revisions if any has, or had, a label.
    labelled = (
        select(labels.c.pk)
        .join(other, other.c.pk == labels.c.case_pk)
        .where(other.c.id == cases.c.id, other.c.source == cases.c.source)
    )
    old = (func.coalesce(cases.c.time, cases.c.added_at) < before) & ~labelled.exists()
    waits = decisions.c.status.in_(["pending", "review"]) | decisions.c.escalated
    due = old if waiting else old & ~waits
    listed = select(cases.c.pk).join(decisions)
    with database.reading() as connection:
        doomed = set(connection.scalars(listed.where(due)))
        doomed -= _needed(connection, doomed)
        kept = 0 if waiting else len(connection.scalars(listed.where(old, waits)).all())
    if dry_run or not doomed:
        return Pruned(len(doomed), kept)
    deleted = 0
    with database.voting(shared=False):
        for chunk in chunks(sorted(doomed)):
            with database.writing() as connection:
                # One may have been labelled or reopened since.
                pks = list(connection.scalars(listed.where(due, among(cases.c.pk, chunk))))
                _delete(connection, pks)
            progress("Pruning", deleted := deleted + len(pks), len(doomed))
        with database.writing() as connection:
            _delete_orphans(connection, config.memory.window)
    return Pruned(deleted, kept)


def _needed(connection: Connection, doomed: set[int]) -> set[int]:
    """Those whose votes speak for a twin that stays, and other revisions of one that stays."""
    twin, needed = decisions.alias(), set()
    voted = select(ballots.c.pk).where(ballots.c.case_pk == decisions.c.case_pk).exists()
    for pks in chunks(sorted(doomed)):
        query = select(*decisions.c["case_pk", "group_key"]).where(
            among(decisions.c.case_pk, pks), voted
        )
        rows = rows_of(connection, query)
        twins = select(*twin.c["case_pk", "group_key"]).where(
            among(twin.c.group_key, {r.group_key for r in rows})
        )
        staying = {key for pk, key in rows_of(connection, twins) if pk not in doomed}
        needed |= {pk for pk, key in rows if key in staying}
    return needed | {
        row.pk
        for row in connection.execute(OTHER_REVISIONS)
        if row.other_pk not in doomed or row.other_pk in needed
    }


def _delete(connection: Connection, pks: list[int]) -> None:
    theirs = select(ballots.c.pk).where(among(ballots.c.case_pk, pks))
    connection.execute(votes.delete().where(votes.c.ballot_pk.in_(theirs)))
    for table in (ballots, actions, draws, shown_verdicts, escalations, due_cases, decisions):
        connection.execute(table.delete().where(among(table.c.case_pk, pks)))
    connection.execute(cases.delete().where(among(cases.c.pk, pks)))


def _delete_orphans(connection: Connection, window: float) -> None:
    def unused(key: ColumnElement[str], user: ColumnElement[str]) -> ColumnElement[bool]:
        return ~select(user).where(user == key).exists()

    connection.execute(groups.delete().where(unused(groups.c.key, decisions.c.group_key)))
    connection.execute(patterns.delete().where(unused(patterns.c.key, decisions.c.pattern)))
    connection.execute(opinions.delete().where(unused(opinions.c.group_key, groups.c.key)))
    for table in (mentions, recalls, novelties, due_patterns):
        connection.execute(table.delete().where(unused(table.c.pattern, patterns.c.key)))
    connection.execute(gists.delete().where(gists.c.key.not_in(select(patterns.c.gist_key))))
    used = set(connection.scalars(union(*map(select, votes.c["prompt", "settings", "trace"]))))
    connection.execute(
        texts.delete().where(
            among(texts.c.key, set(connection.scalars(select(texts.c.key))) - used)
        )
    )
    # The cases that stay keep their related alerts, and so their votes.
    moments = filter(None, connection.scalars(select(decisions.c.moment)))
    near = {int(moment // window) + step for moment in moments for step in (-1, 0, 1)}
    connection.execute(
        sightings.delete().where(
            among(
                sightings.c.slot,
                set(connection.scalars(select(sightings.c.slot).distinct())) - near,
            )
        )
    )
    connection.execute(sightings.delete().where(unused(sightings.c.entity, mentions.c.entity)))
    set_state(connection, model=None)
    record_change(connection, "pruning")
