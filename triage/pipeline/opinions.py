"""Fits memory's opinion to the labels, publishes it for the voted groups, and orders the queue."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, func, select, true
from threadpoolctl import threadpool_limits

from memory.features import Item
from memory.opinion import Model
from memory.ranking import POOL, Open, rank
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.precedents import load_patterns
from triage.store import among, chunks, rows_of, update_each, upsert
from triage.store.changes import record_change
from triage.store.tables import IS_PRECEDENT, ballots, decisions, mentions, opinions, votes
from triage.store.votes import load_rounds

# The newest are loaded, with equal room for each verdict so that a rare one is never crowded out.
MAX_LABELS = 10_000
_NO_OPINION: tuple[str | None, bool, bool] = (None, False, False)
_COLUMNS = ("verdict", "objects", "reliable")


@dataclass
class _Group:
    pattern: str
    time: float | None
    label: int | None = None
    open_cases: int = 0


class Fitted:
    def __init__(self, pipeline: Pipeline, votes_known: int | None) -> None:
        """`votes_known` keeps it to later votes, groups with no opinion, and the queue's head."""
        self._pipeline, self._whole = pipeline, votes_known is None
        verdicts, memory = pipeline.config.task.verdicts, pipeline.config.memory
        with pipeline.database.reading() as connection:
            self._groups = groups = _groups(connection, verdicts, _scope(votes_known))
            self._opinions = {key: _NO_OPINION for key, g in groups.items() if g.open_cases}
            if not self._opinions:
                return
            counts = _vote_counts(connection, list(groups), verdicts)
            stored = load_patterns(connection, {group.pattern for group in groups.values()})
            named = _entities(connection, list(stored))
        taught = any(group.label is not None for group in groups.values())
        keys = [group.pattern for group in groups.values()]
        vectors = (
            pipeline.retrieval.vectors(keys, pipeline.progress) if taught else [None] * len(keys)
        )
        items = [
            Item(
                stored[group.pattern],
                vector,
                group.time,
                counts[key],
                group.label,
                group.open_cases,
                named[group.pattern],
            )
            for (key, group), vector in zip(groups.items(), vectors, strict=True)
        ]
        with threadpool_limits(1):
            self._model = Model(items, len(verdicts))
        held = self._model.opinions(memory.max_error, memory.max_missed) if taught else []
        for key, opinion in zip(groups, held, strict=False):
            if opinion and key in self._opinions:
                self._opinions[key] = (verdicts[opinion.verdict], opinion.objects, opinion.reliable)

    def publish(self, connection: Connection) -> None:
        query = select(opinions.c.group_key, *opinions.c[_COLUMNS])
        part = true() if self._whole else among(opinions.c.group_key, self._opinions)
        before = {row[0]: row[1:] for row in rows_of(connection, query.where(part))}
        connection.execute(
            opinions.delete().where(
                among(opinions.c.group_key, before.keys() - self._opinions.keys())
            )
        )
        rows = [
            dict(zip(_COLUMNS, held, strict=True), group_key=key)
            for key, held in self._opinions.items()
            if before.get(key) != held
        ]
        upsert(connection, opinions, rows, _COLUMNS)
        old, new = (defaultdict(lambda: _NO_OPINION, side) for side in (before, self._opinions))
        record_change(connection, "opinions", (key for key in {*old, *new} if old[key] != new[key]))

    def order_queue(self) -> None:
        """Call it once the published opinions have been applied. It decides nothing."""
        dismissal = self._pipeline.config.task.dismissal
        with self._pipeline.database.reading() as connection:
            query = select(decisions.c.group_key, func.min(decisions.c.added)).where(
                decisions.c.status == "review",
                decisions.c.lane == "disagreement",
                decisions.c.voted,
            )
            query = query.group_by(decisions.c.group_key)
            since = dict(rows_of(connection, query))
            attacks = dict(rows_of(connection, query.where(decisions.c.verdict != dismissal)))
            ranked = select(*opinions.c["group_key", "rank"]).where(opinions.c.rank.is_not(None))
            before = dict(rows_of(connection, ranked))
        # Waiting counts in whole hours and against the newest case, so the clock changes nothing.
        newest, keys = max(since.values(), default=0), list(self._groups)
        days = {key: (newest - since.get(key, newest)) // 3600 / 24 for key in keys}
        candidates = [
            Open(row, group.open_cases, key in since, days[key], key in attacks)
            for row, (key, group) in enumerate(self._groups.items())
            if group.open_cases
        ]
        order = rank(self._model, candidates) if since and candidates else []
        ranks = {keys[row]: place for place, row in enumerate(order)}
        left = before.keys() if self._whole else before.keys() & self._groups.keys()
        moved = [key for key in ranks.keys() | left if ranks.get(key) != before.get(key)]
        for chunk in chunks(moved, 5 * self._pipeline.batch):
            with self._pipeline.giving_way() as connection:
                update_each(connection, opinions, {key: {"rank": ranks.get(key)} for key in chunk})


def _scope(votes_known: int | None) -> list[ColumnElement[bool]]:
    if votes_known is None:
        return [true()]
    head = select(opinions.c.group_key).where(opinions.c.rank < POOL)
    voted = decisions.alias()
    revoted = select(voted.c.group_key).where(
        voted.c.case_pk.in_(select(ballots.c.case_pk).join(votes).where(votes.c.pk > votes_known))
    )
    scored = select(opinions.c.group_key).where(opinions.c.group_key == decisions.c.group_key)
    return [decisions.c.group_key.in_(head), decisions.c.group_key.in_(revoted), ~scored.exists()]


def _groups(
    connection: Connection, verdicts: Sequence[str], scope: list[ColumnElement[bool]]
) -> dict[str, _Group]:
    """The groups whose decision rests on votes, and the most recently labelled ones."""
    facts = (*decisions.c["group_key", "pattern"], func.max(decisions.c.moment))
    query = select(*facts, func.count()).where(decisions.c.voted).group_by(*facts[:2])
    found = {
        key: _Group(pattern, time, open_cases=count)
        for part in scope
        for key, pattern, time, count in rows_of(connection, query.where(part))
        if key
    }
    recent: list[tuple[int, int, str, str, float | None]] = []
    order = func.max(decisions.c.label_pk).label("order")
    for place, verdict in enumerate(verdicts):
        query = select(*facts, order).where(
            IS_PRECEDENT, decisions.c.precedent == verdict, decisions.c.label_pk > 0
        )
        query = query.group_by(*facts[:2]).order_by(order.desc()).limit(MAX_LABELS // len(verdicts))
        recent += [
            (row.order, place, *row[:3]) for row in connection.execute(query) if row.group_key
        ]
    for _, label, key, pattern, time in sorted(recent):
        group = found.setdefault(key, _Group(pattern, time))
        group.label, group.time = label, time
    return dict(sorted(found.items()))


def _entities(connection: Connection, keys: list[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    query = select(*mentions.c["pattern", "entity"]).where(among(mentions.c.pattern, keys))
    for pattern, entity in sorted(rows_of(connection, query)):
        found[pattern].append(entity)
    return found


def _vote_counts(
    connection: Connection, keys: list[str], verdicts: Sequence[str]
) -> dict[str, dict[str, list[int]]]:
    counts: dict[str, dict[str, list[int]]] = defaultdict(dict)
    for chunk in chunks(keys):
        for key, rounds in load_rounds(connection, chunk).items():
            for vote in rounds.first.votes:
                if vote.verdict is not None:
                    tally = counts[key].setdefault(vote.member, [0] * len(verdicts))
                    tally[verdicts.index(vote.verdict)] += 1
    return counts
