"""`Workspace.review`: what analysts do. Each action records who did it."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, select

from triage.domain.decision import Decision
from triage.domain.errors import InputError
from triage.domain.people import acting
from triage.domain.related import kinds_of
from triage.pipeline.failures import LatestVotes, latest_votes
from triage.pipeline.learn import learn
from triage.pipeline.pipeline import Pipeline
from triage.review import acknowledgements, claiming, labelling, searching
from triage.review.acknowledgements import Acknowledgement
from triage.review.incidents import Incident, list_incidents
from triage.review.labelling import Labelled
from triage.review.own_work import OwnWork, own_work
from triage.review.queue import QueueItem, members_of
from triage.review.searching import Filter, Matches
from triage.review.story import Story, story_of
from triage.store import among, last_pk, load_state, rows_of
from triage.store.cases import names_a_revision, other_revisions, require_cases
from triage.store.decisions import load_decisions
from triage.store.labels import record_actions, standing_actions
from triage.store.tables import (
    IS_ESCALATED,
    LABEL_STANDS,
    actions,
    decisions,
    groups,
    labels,
)

_EVERYTHING = Filter()


class Review:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._database = pipeline, pipeline.database

    def next(
        self,
        lane: str,
        holder: str,
        passed: Collection[str] = (),
        only: Filter = _EVERYTHING,
        prefer: Decision | None = None,
    ) -> QueueItem | None:
        """The best item that is not `passed` and that no other holder has. It is then claimed.

        The item of the case to `prefer` comes before all others, on the same terms.
        """
        with self._pipeline.reading() as connection:
            conditions = only.conditions(connection)
        return claiming.claim_next(self._database, lane, holder, passed, conditions, prefer)

    def keep(self, holder: str, item: QueueItem) -> None:
        claiming.claim(self._database, holder, item.item)

    def release(self, holder: str) -> None:
        claiming.release(self._database, holder)

    def members(self, item: QueueItem, limit: int, only: Filter = _EVERYTHING) -> list[Decision]:
        """The waiting cases that an item stands for under a filter, itself first."""
        with self._pipeline.reading() as connection:
            which = _is_in(connection, item, only)
            return searching.listed(connection, which, decisions.c.case_pk, limit)

    def search(self, only: Filter, limit: int = 50, offset: int = 0) -> list[Decision]:
        """Newest first."""
        with self._pipeline.reading() as connection:
            return searching.newest(connection, only.conditions(connection), limit, offset)

    def matches(self, only: Filter, limit: int = 50, offset: int = 0) -> Matches:
        """`search`, with the number of all matches, and who labelled those listed."""
        with self._pipeline.reading() as connection:
            return searching.matches(connection, only, limit, offset)

    def every_match(self, only: Filter) -> Iterator[Decision]:
        """All pages of `search`."""
        with self._pipeline.reading() as connection:
            yield from searching.every_match(connection, only)

    def analysts(self) -> list[str]:
        """All who have given a label."""
        with self._pipeline.reading() as connection:
            return sorted(connection.scalars(select(labels.c.analyst).distinct()), key=str.casefold)

    def story(self, id: str) -> Story:
        with self._pipeline.reading() as connection:
            return story_of(connection, self._pipeline.config, id)

    def work_of(self, analyst: str, hours: float) -> OwnWork:
        with self._pipeline.reading() as connection:
            return own_work(connection, self._pipeline.config.task, analyst, hours)

    def version(self) -> tuple[int, ...]:
        """It differs once a list of cases may look different."""
        with self._pipeline.reading() as connection:
            newest = [last_pk(connection, t) for t in (labels, actions)]
            return load_state(connection).cursor, *newest

    def latest_votes(self, since: datetime) -> LatestVotes:
        with self._database.reading() as connection:
            return latest_votes(connection, since)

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
        verdict = self._pipeline.config.task.verdict(verdict)
        return labelling.give_labels(self._pipeline, ids, verdict, acting(analyst), reason, saw)

    def add_reason(
        self, numbers: Sequence[int], reason: str, *, analyst: str | None = None
    ) -> list[int]:
        """To labels just given. Undoing them then takes the numbers that this returns too."""
        return labelling.add_reason(self._pipeline, numbers, reason, acting(analyst))

    def decided_since(self, done: Labelled) -> int:
        """How many more of its twins a label has decided in the background."""
        with self._database.reading() as connection:
            return labelling.twins_decided_since(connection, done)

    def undo(self, numbers: Sequence[int], *, analyst: str | None = None) -> None:
        """Withdraw labels, and what was learned from them. They stay on record."""
        with self._pipeline.changing() as connection:
            query = select(labels).where(among(labels.c.pk, numbers), LABEL_STANDS)
            for row in rows_of(connection, query):
                undone = {row.case_pk: {"label_pk": row.pk}}
                record_actions(connection, "undid", undone, analyst, f"the label {row.verdict}")
        learn(self._pipeline)

    def park(
        self, item: QueueItem, note: str, only: Filter = _EVERYTHING, *, analyst: str | None = None
    ) -> list[str]:
        """Take an item's cases out of the queue until they change, and return their refs."""
        if not note.strip():
            raise InputError("Say what information is missing.")
        query = select(decisions.c.case_pk, groups.c.related).join_from(
            decisions, groups, groups.c.key == decisions.c.group_key
        )
        with self._pipeline.changing() as connection:
            parked = {
                pk: {"subject": item.lane, "related": kinds_of(related)}
                for pk, related in rows_of(connection, query.where(*_is_in(connection, item, only)))
            }
            record_actions(connection, "parked", parked, analyst, note.strip())
            return [decision.ref for decision in load_decisions(connection, [*parked]).values()]

    def unpark(self, ids: Sequence[str], *, analyst: str | None = None) -> None:
        with self._pipeline.changing() as connection:
            named = among(decisions.c.case_pk, require_cases(connection, ids).values())
            pks = connection.scalars(select(decisions.c.case_pk).where(named, decisions.c.parked))
            record_actions(connection, "unparked", {pk: {} for pk in pks}, analyst)

    def escalations(self, limit: int = 50) -> list[Incident]:
        """Grouped into incidents. `Workspace.escalations` has each case."""
        with self._pipeline.reading() as connection:
            return list_incidents(connection, self._pipeline.config.task, limit)

    def escalated(self, incident: Incident, limit: int = 50) -> list[Decision]:
        """An incident's cases, in the order of time."""
        with self._pipeline.reading() as connection:
            theirs = [among(decisions.c.case_pk, incident.serials)]
            return searching.listed(connection, theirs, decisions.c.moment.nulls_last(), limit)

    def acknowledge(self, which: Incident | Sequence[str], *, analyst: str | None = None) -> int:
        """Take an incident, or cases by id, off Escalations. Returns how many were on it.

        An id without a revision stands for all of them.
        """
        query = select(*decisions.c["case_pk", "verdict"]).where(IS_ESCALATED)
        with self._pipeline.changing() as connection:
            if isinstance(which, Incident):
                part = _as_seen(which)
            else:
                part = among(decisions.c.case_pk, _revisions(connection, which))
            seen = {pk: {"subject": v} for pk, v in rows_of(connection, query.where(part))}
            record_actions(connection, "acknowledged", seen, analyst)
        return len(seen)

    def acknowledgements(
        self, limit: int = 50, analyst: str | None = None
    ) -> list[Acknowledgement]:
        """Those that stand, newest first: everyone's, or one analyst's."""
        own = [actions.c.analyst == analyst] if analyst else []
        with self._pipeline.reading() as connection:
            return acknowledgements.list_acknowledgements(connection, limit, *own)

    def unacknowledge(
        self, which: Acknowledgement | Sequence[str], *, analyst: str | None = None
    ) -> int:
        """Take back an acknowledgement, or that of cases by id. Returns the number of cases."""
        with self._pipeline.changing() as connection:
            if isinstance(which, Acknowledgement):
                pks = acknowledgements.still_acknowledged(connection, which.analyst, which.done_at)
            else:
                _, acknowledged = standing_actions(connection, _revisions(connection, which))
                pks = list(acknowledged)
            record_actions(connection, "unacknowledged", {pk: {} for pk in pks}, analyst)
        return len(pks)


def _revisions(connection: Connection, ids: Sequence[str]) -> list[int]:
    found = require_cases(connection, ids)
    plain = (pk for name, pk in found.items() if not names_a_revision(name))
    return [*found.values(), *other_revisions(connection, plain)]


def _as_seen(incident: Incident) -> ColumnElement[bool]:
    return among(decisions.c.case_pk, incident.serials) & (decisions.c.changed <= incident.cursor)


def _is_in(connection: Connection, item: QueueItem, only: Filter) -> list[ColumnElement[bool]]:
    """Not the cases that the filter hides, nor those that have come since the item was read."""
    counted = decisions.c.case_pk <= item.last_serial
    return [members_of(item.lane or "", [item.item]), counted, *only.conditions(connection)]
