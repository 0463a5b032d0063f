"""`Workspace.review`: what analysts do. Each action records who did it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, func, select

from triage.domain.decision import Decision
from triage.domain.errors import InputError
from triage.domain.label import NewLabel
from triage.domain.people import acting
from triage.domain.related import kinds_of
from triage.pipeline.decide import watching
from triage.pipeline.labels import record_labels
from triage.pipeline.learn import learn
from triage.pipeline.pipeline import Pipeline
from triage.review import claiming
from triage.review.escalations import IS_OPEN, Escalation, is_in, list_escalations
from triage.review.queue import QueueItem, members_of
from triage.review.searching import Filter, newest
from triage.store import among, load_state, rows_of
from triage.store.cases import OTHER_REVISIONS, find_cases, names_a_revision
from triage.store.decisions import load_decisions
from triage.store.labels import record_actions
from triage.store.tables import LABEL_STANDS, cases, decisions, groups, labels

_EVERYTHING = Filter()


@dataclass(frozen=True)
class Labelled:
    decisions: list[Decision]
    numbers: list[int]
    """Of the labels stored, for `undo`. A label that says nothing new is not stored."""
    resolved: int
    """Other cases that no longer wait."""
    cursor: int
    machine_said: str | None
    """If it was a spot check."""


class Review:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._database = pipeline, pipeline.database

    def next(
        self, lane: str, holder: str, passed: Collection[str] = (), only: Filter = _EVERYTHING
    ) -> QueueItem | None:
        """The best item that is not `passed` and that no other holder has. It is then claimed."""
        with self._pipeline.reading() as connection:
            conditions = only.conditions(connection)
        return claiming.claim_next(self._database, lane, holder, passed, conditions)

    def keep(self, holder: str, item: QueueItem) -> None:
        claiming.claim(self._database, holder, item.item)

    def release(self, holder: str) -> None:
        claiming.release(self._database, holder)

    def members(self, item: QueueItem, limit: int) -> list[Decision]:
        """The waiting cases that an item stands for, newest first."""
        with self._pipeline.reading() as connection:
            return newest(connection, limit, 0, _is_in(item))

    def search(self, only: Filter, limit: int = 50, offset: int = 0) -> list[Decision]:
        with self._pipeline.reading() as connection:
            return newest(connection, limit, offset, *only.conditions(connection))

    def label(
        self,
        ids: Sequence[str],
        verdict: str,
        reason: str = "",
        *,
        analyst: str | None = None,
        saw: int | None = None,
    ) -> Labelled:
        """`saw` is the number of the newest label that the analyst was shown, or 0.

        Its recurrences are decided at once. Call the workspace's `learn` afterwards.
        """
        verdict, analyst = self._pipeline.config.task.verdict(verdict), acting(analyst)
        with watching() as moved, self._pipeline.changing() as connection:
            pks = list(_find(connection, ids).values())
            new = [NewLabel(pk, verdict, analyst, reason, saw=saw) for pk in pks]
            stored = record_labels(self._pipeline, connection, new)
        with self._database.reading() as connection:
            found, cursor = load_decisions(connection, pks), load_state(connection).cursor
        return Labelled(
            [found[pk] for pk in pks],
            [label["pk"] for label in stored],
            sum(old.waits and not now.waits for pk, (old, now) in moved.items() if pk not in found),
            cursor,
            next((label["machine_verdict"] for label in stored if label["spot_check"]), None),
        )

    def decided_since(self, done: Labelled) -> int:
        """How many cases memory has decided since a label was stored."""
        by_memory = decisions.c.decided_by.in_(["precedent", "memory"])
        query = select(func.count()).where(decisions.c.changed > done.cursor, by_memory)
        with self._database.reading() as connection:
            return connection.scalar(query) or 0

    def undo(self, numbers: Sequence[int], *, analyst: str | None = None) -> None:
        """Withdraw labels, and what was learned from them. They stay on record."""
        with self._pipeline.changing() as connection:
            query = select(labels).where(among(labels.c.pk, numbers), LABEL_STANDS)
            for row in rows_of(connection, query):
                undone = {row.case_pk: {"label_pk": row.pk}}
                record_actions(connection, "undid", undone, analyst, f"the label {row.verdict}")
        learn(self._pipeline)

    def park(self, item: QueueItem, note: str, *, analyst: str | None = None) -> list[str]:
        """Take an item's cases out of the queue until they change, and return their refs."""
        if not note.strip():
            raise InputError("Say what information is missing.")
        query = select(decisions.c.case_pk, groups.c.related).join_from(
            decisions, groups, groups.c.key == decisions.c.group_key
        )
        with self._pipeline.changing() as connection:
            parked = {
                pk: {"subject": item.lane, "related": kinds_of(related)}
                for pk, related in rows_of(connection, query.where(_is_in(item)))
            }
            record_actions(connection, "parked", parked, analyst, note.strip())
            return [decision.ref for decision in load_decisions(connection, [*parked]).values()]

    def unpark(self, ids: Sequence[str], *, analyst: str | None = None) -> None:
        with self._pipeline.changing() as connection:
            query = select(decisions.c.case_pk).where(
                among(decisions.c.case_pk, _find(connection, ids).values()), decisions.c.parked
            )
            record_actions(
                connection, "unparked", {pk: {} for pk in connection.scalars(query)}, analyst
            )

    def escalations(self, limit: int = 50) -> list[Escalation]:
        """Grouped by kind. `Workspace.escalations` has each case."""
        with self._pipeline.reading() as connection:
            return list_escalations(connection, self._pipeline.config.task, limit)

    def escalated(self, group: Escalation, limit: int = 50) -> list[Decision]:
        with self._pipeline.reading() as connection:
            return newest(connection, limit, 0, is_in(group))

    def acknowledge(self, which: Escalation | Sequence[str], *, analyst: str | None = None) -> int:
        """Take a group, or cases by id, off Escalations. Returns how many were on it.

        An id without a revision stands for all of them.
        """
        query = select(*decisions.c["case_pk", "verdict"]).where(IS_OPEN)
        with self._pipeline.changing() as connection:
            part = is_in(which) if isinstance(which, Escalation) else _revisions(connection, which)
            seen = {pk: {"subject": v} for pk, v in rows_of(connection, query.where(part))}
            record_actions(connection, "acknowledged", seen, analyst)
        return len(seen)

    def unacknowledge(self, ids: Sequence[str], *, analyst: str | None = None) -> None:
        with self._pipeline.changing() as connection:
            record_actions(
                connection,
                "unacknowledged",
                {pk: {} for pk in _find(connection, ids).values()},
                analyst,
            )


def _find(connection: Connection, ids: Sequence[str]) -> dict[str, int]:
    pks = {}
    for name, found in find_cases(connection, [ids] if isinstance(ids, str) else [*ids]).items():
        if isinstance(found, InputError):
            raise found
        pks[name] = found
    return pks


def _revisions(connection: Connection, ids: Sequence[str]) -> ColumnElement[bool]:
    found = _find(connection, ids)
    plain = among(cases.c.pk, [pk for name, pk in found.items() if not names_a_revision(name)])
    others = [row.other_pk for row in rows_of(connection, OTHER_REVISIONS.where(plain))]
    return among(decisions.c.case_pk, [*found.values(), *others])


def _is_in(item: QueueItem) -> ColumnElement[bool]:
    return members_of(item.lane or "", [item.item])
