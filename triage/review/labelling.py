"""Giving labels, and telling what they did apart from what others did meanwhile."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, func, select

from triage.domain.decision import Decision, Move, blinded
from triage.domain.errors import InputError
from triage.domain.label import NewLabel
from triage.pipeline.decide import Moved, watching
from triage.pipeline.labels import record_labels
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.preview import name_moves
from triage.store import among, load_state, rows_of
from triage.store.cases import require_cases
from triage.store.decisions import load_decisions
from triage.store.tables import decisions, labels, patterns


@dataclass(frozen=True)
class Labelled:
    decisions: list[Decision]
    verdict: str
    numbers: list[int]
    """Of the labels stored, for `undo`. A label that says nothing new is not stored."""
    moves: list[Move]
    """Of the other cases that it bears on."""
    twins_waiting: int
    cursor: int
    machine_said: str | None
    """If it was a spot check."""

    @property
    def conflicts(self) -> list[Decision]:
        return [decision for decision in self.decisions if decision.status == "review"]

    @property
    def resolved(self) -> int:
        return len(self.effects.get("resolved", ()))

    @property
    def effects(self) -> dict[str, list[Move]]:
        """The moves, under what they mean to an analyst."""
        found: dict[str, list[Move]] = {}
        for move in self.moves:
            if effect := _effect(move):
                found.setdefault(effect, []).append(move)
        return found


def _effect(move: Move) -> str | None:
    if move.before.waits != move.after.waits:
        return "resolved" if move.before.waits else "reopened"
    if move.before.escalated != move.after.escalated:
        return "escalated" if move.after.escalated else "de-escalated"
    return None


def give_labels(
    pipeline: Pipeline, ids: Sequence[str], verdict: str, analyst: str, reason: str, saw: int | None
) -> Labelled:
    with watching() as moved, pipeline.changing() as connection:
        pks = list(dict.fromkeys(require_cases(connection, ids).values()))
        new = [NewLabel(pk, verdict, analyst, reason, saw=saw) for pk in pks]
        stored = record_labels(pipeline, connection, new)
    with pipeline.database.reading() as connection:
        found, cursor = load_decisions(connection, pks), load_state(connection).cursor
        own = _within_reach(connection, pks, moved) if stored else {}
        waiting = select(func.count()).where(
            _twin_of(pks), decisions.c.label_pk.is_(None), decisions.c.decided_by.is_(None)
        )
        twins_waiting = connection.scalar(waiting) or 0
    return Labelled(
        [blinded(found[pk]) for pk in pks],
        verdict,
        [label["pk"] for label in stored],
        name_moves(pipeline, own),
        twins_waiting,
        cursor,
        next((label["machine_verdict"] for label in stored if label["spot_check"]), None),
    )


def _twin_of(case_pks: Collection[int]) -> ColumnElement[bool]:
    theirs = select(decisions.c.pattern).where(among(decisions.c.case_pk, case_pks))
    return decisions.c.pattern.in_(theirs.correlate(None))


def _within_reach(connection: Connection, labelled: list[int], moved: Moved) -> Moved:
    """The reconciler also works off what colleagues and runs have left, which is not this label's.

    A label bears on cases of its own kind or command, and never makes a committee decide.
    """
    rows = rows_of(
        connection,
        select(*decisions.c["case_pk", "label_pk", "decided_by"], *patterns.c["kind", "command"])
        .join_from(decisions, patterns, patterns.c.key == decisions.c.pattern)
        .where(among(decisions.c.case_pk, [*labelled, *moved])),
    )
    own = set(labelled)
    reach = {key for row in rows if row.case_pk in own for key in (row.kind, row.command) if key}
    return {
        row.case_pk: moved[row.case_pk]
        for row in rows
        if row.label_pk is None and reach & {row.kind, row.command}
        if not (moved[row.case_pk][0].status == "pending" and row.decided_by == "committee")
    }


def twins_decided_since(connection: Connection, done: Labelled) -> int:
    """A server decides a large group bit by bit. What follows a twin's label is that one's."""
    since = _twin_of([d.serial for d in done.decisions]) & (decisions.c.changed > done.cursor)
    later = select(func.min(decisions.c.changed)).where(since, decisions.c.label_pk.is_not(None))
    query = select(func.count()).where(
        since, decisions.c.decided_by == "precedent", decisions.c.lane.is_(None)
    )
    if (until := connection.scalar(later)) is not None:
        query = query.where(decisions.c.changed < until)
    return connection.scalar(query) or 0


def add_reason(pipeline: Pipeline, numbers: Sequence[int], reason: str, analyst: str) -> list[int]:
    """Labels are never changed, so each is given again with the reason. Returns the new numbers."""
    if not reason.strip():
        raise InputError("The reason is empty.")
    newest = select(labels).join(decisions, decisions.c.label_pk == labels.c.pk)
    newest = newest.where(labels.c.analyst == analyst)
    with pipeline.changing() as connection:
        # Giving one again after a colleague's label would dispute that unseen.
        if not (rows := rows_of(connection, newest.where(among(labels.c.pk, numbers)))):
            raise InputError("The case has been labelled again since. Open it to add your reason.")
        new = [
            NewLabel(r.case_pk, r.verdict, r.analyst, f"{r.reason} {reason.strip()}".strip(), saw=0)
            for r in rows
        ]
        return [label["pk"] for label in record_labels(pipeline, connection, new)]
