"""Escalations, grouped by the users, hosts and addresses that they share within some hours."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from triage.domain.decision import Decision
from triage.domain.source import SEVERITIES
from triage.domain.task import Task
from triage.review.escalations import most_severe
from triage.store import Row, among, load_state, rows_of
from triage.store.decisions import MOMENT, load_decisions, time_of
from triage.store.tables import cases, decisions, labels, mentions, patterns, votes
from triage.store.votes import load_rounds

GAP_HOURS = 6
"""An entity that has no escalation for longer than this starts another incident."""
MAX_GROUPED = 5000
"""Only so many of the most severe are grouped. The rest follow as those are acknowledged."""


@dataclass(frozen=True)
class Incident:
    lead: Decision
    """Its most severe case."""
    why: str
    """That case was escalated."""
    serials: tuple[int, ...]
    kinds: list[tuple[str, int]]
    """Titles with their numbers of cases, in the order of first appearing."""
    entities: dict[str, list[str]]
    """Its hosts, users and addresses, the most often named first."""
    severity: str | None
    first_seen: datetime | None
    last_seen: datetime | None
    cursor: int
    """A case that has changed since was not seen so, and acknowledging leaves it."""

    @property
    def title(self) -> str:
        return self.lead.title

    @property
    def cases(self) -> int:
        return len(self.serials)


class Grouper:
    """For some cases, given from the most to the least severe."""

    def __init__(self, connection: Connection, case_pks: Sequence[int]) -> None:
        self._connection = connection
        query = (
            select(*decisions.c["case_pk", "pattern", "moment", "group_key", "label_pk"])
            .add_columns(MOMENT.label("at"), cases.c.severity, *patterns.c["kind", "title"])
            .join_from(decisions, cases)
            .outerjoin(patterns, patterns.c.key == decisions.c.pattern)
            .where(among(decisions.c.case_pk, case_pks))
        )
        found = {row.case_pk: row for row in rows_of(connection, query)}
        self.rows = [found[pk] for pk in case_pks]
        self._named: dict[str, list[str]] = defaultdict(list)
        theirs = among(mentions.c.pattern, {row.pattern for row in self.rows})
        for pattern, entity in rows_of(connection, select(mentions).where(theirs)):
            self._named[pattern].append(entity)
        state = load_state(connection)
        self._ubiquitous, self._cursor = set(state.ubiquitous or ()), state.cursor

    def groups(self) -> list[list[Row]]:
        """The connected components, by union-find."""
        parents = {row.case_pk: row.case_pk for row in self.rows}

        def root(pk: int) -> int:
            while parents[pk] != pk:
                parents[pk] = parents[parents[pk]]
                pk = parents[pk]
            return pk

        latest: dict[str, tuple[int, float]] = {}
        for row in sorted(self.rows, key=lambda row: row.at):
            pk, at = row.case_pk, row.at
            for link in self._links(row):
                if link in latest and at - latest[link][1] <= GAP_HOURS * 3600:
                    parents[root(pk)] = root(latest[link][0])
                latest[link] = (pk, at)
        found = defaultdict(list)
        for row in self.rows:
            found[root(row.case_pk)].append(row)
        return list(found.values())

    def _links(self, row: Row) -> list[str]:
        """Cases that name nobody go with others of their kind, if they have a title to tell it."""
        named = [name for name in self._named[row.pattern] if name not in self._ubiquitous]
        return named or [row.kind if row.title else row.pattern]

    def describe(self, rows: list[Row]) -> Incident:
        lead = load_decisions(self._connection, [rows[0].case_pk])[rows[0].case_pk]
        kinds = Counter(row.title for row in sorted(rows, key=lambda row: row.at) if row.title)
        entities = defaultdict(list)
        for entity, _ in Counter(e for row in rows for e in self._named[row.pattern]).most_common():
            sort, _, name = entity.partition(" ")
            entities[sort].append(name)
        moments = [row.moment for row in rows if row.moment is not None]
        severity = max(row.severity or 0 for row in rows)
        return Incident(
            lead,
            self._why(lead, rows[0]),
            tuple(row.case_pk for row in rows),
            list(kinds.items()),
            dict(entities),
            SEVERITIES[severity - 1] if severity else None,
            time_of(min(moments, default=None)),
            time_of(max(moments, default=None)),
            self._cursor,
        )

    def _why(self, lead: Decision, row: Row) -> str:
        if lead.lane == "spot-check":
            return "The machine escalated it. It is a spot check, so its votes are hidden."
        if lead.decided_by == "analyst":
            label = self._connection.execute(
                select(labels).where(labels.c.pk == row.label_pk)
            ).one()
            return f"{label.analyst} labelled it {label.verdict}. {label.reason}".strip()
        rounds = load_rounds(self._connection, [row.group_key])[row.group_key]
        backing = [
            v.pk for v in rounds.first.votes + rounds.second.votes if v.verdict == lead.verdict
        ]
        said = self._connection.scalars(select(votes.c.rationale).where(among(votes.c.pk, backing)))
        fullest = max(said, key=len, default="")
        return f"{lead.reason} One vote says: {fullest}" if fullest else lead.reason


def list_incidents(connection: Connection, task: Task, limit: int) -> list[Incident]:
    """In the order of their most severe cases."""
    grouper = Grouper(connection, most_severe(connection, task, MAX_GROUPED))
    return [grouper.describe(rows) for rows in grouper.groups()[:limit]]
