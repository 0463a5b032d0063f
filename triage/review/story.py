"""The story around a case: what else its users, hosts and addresses did, and what is usual."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby

import orjson
from sqlalchemy import Connection, select

from triage.domain.config import Config
from triage.domain.decision import Decision, blinded
from triage.review.links import Link, link_back
from triage.review.nearby import are_many, count_up_to, is_before, joined_to, nearest
from triage.review.rarity import Rarity, rarity_of
from triage.store import Row, among, load_state, rows_of
from triage.store.cases import find_case
from triage.store.decisions import MOMENT, load_decisions
from triage.store.tables import cases, decisions, mentions

TIMELINE_DAYS, MAX_COUNTED = 3, 100
_READ_EACH_SIDE, _SHOWN_EACH_SIDE, _BUSY = 40, 8, 200


@dataclass(frozen=True)
class Entity:
    name: str
    """Such as `host web-1`."""
    seen: int
    """In earlier cases, counted up to `MAX_COUNTED`."""


@dataclass(frozen=True)
class Event:
    """A case, or a run of cases with the same title and verdict."""

    first: Decision
    last_seen: datetime | None
    cases: int
    shared: list[str]
    """The entities that it has in common with the story's case."""
    blind: bool


@dataclass(frozen=True)
class Story:
    entities: list[Entity]
    before: list[Event]
    after: list[Event]
    partial: bool
    """There are more alerts than the timeline shows."""
    rarity: Rarity
    link: Link | None


def story_of(connection: Connection, config: Config, name: str) -> Story:
    case = connection.execute(
        select(*decisions.c["case_pk", "pattern", "moment", "lane"], MOMENT.label("at"))
        .add_columns(*cases.c["id", "source", "content", "original"])
        .join_from(decisions, cases)
        .where(decisions.c.case_pk == find_case(connection, name))
    ).one()
    own = select(mentions.c.entity).where(mentions.c.pattern == case.pattern)
    seen = {
        entity: count_up_to(
            connection,
            MAX_COUNTED,
            *joined_to(select(mentions.c.pattern).where(mentions.c.entity == entity)),
            is_before(case),
        )
        for entity in connection.scalars(own.order_by(mentions.c.entity.desc())).all()
    }
    linking = sorted(seen.keys() - set(load_state(connection).ubiquitous or ()), reverse=True)
    timeline = _Timeline(connection, case, linking, config.task.dismissal)
    before, after = timeline.side(-1), timeline.side(1)
    return Story(
        [Entity(entity, count) for entity, count in seen.items()],
        before,
        after,
        timeline.partial,
        rarity_of(connection, case),
        link_back(config, case.source, case.id, orjson.loads(case.original)),
    )


class _Timeline:
    def __init__(self, connection: Connection, case: Row, names: list[str], dismissal: str) -> None:
        self._connection, self._case, self._dismissal = connection, case, dismissal
        self._names, self.partial = names, False
        naming = select(mentions.c.pattern).where
        busy = [n for n in names if are_many(connection, naming(mentions.c.entity == n), _BUSY)]
        # Asked apart, so that a busy server's alerts do not crowd out those of a quiet user.
        self._searches = [(naming(mentions.c.entity == n), False) for n in names if n not in busy]
        self._searches += [(naming(mentions.c.entity.in_(busy)), True)] if busy else []

    def side(self, direction: int) -> list[Event]:
        """In the order of time."""
        reach, pks = direction * TIMELINE_DAYS * 86_400, set()
        for patterns, many in self._searches:
            found = nearest(self._connection, self._case, patterns, many, reach, _READ_EACH_SIDE)
            self.partial |= len(found) == _READ_EACH_SIDE
            pks.update(found)
        events = self._events(pks)
        self.partial |= len(events) > _SHOWN_EACH_SIDE
        harmless = (None, self._dismissal)
        kept = sorted(
            range(len(events)), key=lambda n: (events[n].first.verdict in harmless, n * direction)
        )
        return [events[n] for n in sorted(kept[:_SHOWN_EACH_SIDE])]

    def _events(self, pks: set[int]) -> list[Event]:
        query = (
            select(decisions.c.case_pk, mentions.c.entity)
            .join_from(decisions, mentions, mentions.c.pattern == decisions.c.pattern)
            .where(among(decisions.c.case_pk, pks))
            .order_by(MOMENT, decisions.c.case_pk)
        )
        shared = defaultdict(set)
        for pk, entity in rows_of(self._connection, query):
            shared[pk].add(entity)
        found = load_decisions(self._connection, list(shared))
        events = []
        for (_, _, _, blind), run in groupby(
            (self._as_shown(found[pk]) for pk in shared), _likeness
        ):
            same = list(run)
            names = [name for name in self._names if any(name in shared[d.serial] for d in same)]
            events.append(Event(same[0], same[-1].time, len(same), names, blind))
        return events

    def _as_shown(self, decision: Decision) -> Decision:
        """Beside a spot check, its neighbours' verdicts would give its own away."""
        if self._case.lane == "spot-check":
            decision = replace(decision, status="review", lane="spot-check", reason="", code="")
        return blinded(decision)


def _likeness(decision: Decision) -> tuple[str, str | None, bool, bool]:
    return decision.title, decision.verdict, bool(decision.lane), decision.lane == "spot-check"
