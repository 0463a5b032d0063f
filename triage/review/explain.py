"""All that stands behind one decision: votes, precedents, rules, related alerts and history."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import orjson
from sqlalchemy import Connection, select

from triage.committee.parting import Parting, partings
from triage.domain.decision import Decision, blinded
from triage.domain.fields import Field
from triage.domain.related import Related
from triage.domain.rule import Rule
from triage.domain.steps import Trace
from triage.pipeline.context import context_of
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.precedents import load_patterns
from triage.pipeline.recall import recalled_from
from triage.store import Row, among
from triage.store.cases import find_case, load_cases, other_revisions
from triage.store.decisions import load_decisions
from triage.store.lists import current_lists
from triage.store.rules import all_versions, current_rules
from triage.store.tables import (
    LABEL_STANDS,
    actions,
    ballots,
    cases,
    decisions,
    groups,
    labels,
    novelties,
    recalls,
    texts,
    votes,
)
from triage.store.votes import load_rounds


@dataclass(frozen=True)
class Vote:
    round: int
    member: str
    run: int
    verdict: str | None
    rationale: str
    error: str | None
    confidence: float | None
    shortened: bool
    """The case was cut to fit the model."""
    rules: list[tuple[int, int]]
    """The id and version of each rule in its prompt."""
    precedents: list[str]
    settings: Any
    prompt: Any
    cast_at: datetime
    trace: Trace = field(default_factory=Trace)


@dataclass(frozen=True)
class Label:
    verdict: str
    analyst: str
    reason: str
    given_at: datetime
    number: int


@dataclass(frozen=True)
class Action:
    what: str
    """`parked`, `unparked`, `acknowledged`, `unacknowledged`, or `undid` for a label."""
    analyst: str
    note: str
    done_at: datetime


@dataclass(frozen=True)
class ShownPrecedent:
    id: str
    ref: str
    title: str
    label: Label
    similarity: float | None
    """None for a precedent that the case repeats."""
    content: dict[str, Any]


@dataclass(frozen=True)
class Explanation:
    decision: Decision
    content: dict[str, Any]
    fields: list[Field]
    related: list[str]
    labels: list[Label]
    other_revisions: list[Decision]
    actions: list[Action]
    parked: bool
    titled: bool
    context: list[str]
    """The rows of the team's lists that it names."""
    original: dict[str, Any] | None = None
    set_aside: list[Field] = field(default_factory=list)
    """The fields that are kept from prompts, though they may be evidence."""
    votes: list[Vote] = field(default_factory=list)
    """Those that count now. They may have been cast on a twin."""
    earlier_votes: list[Vote] = field(default_factory=list)
    partings: list[Parting] = field(default_factory=list)
    """Where the runs of the first round part, if they told of their steps."""
    precedents: list[ShownPrecedent] = field(default_factory=list)
    precedents_ready: bool = True
    """False while a server is still embedding the case."""
    rules: list[Rule] = field(default_factory=list)
    """As the votes saw them."""
    rules_left_out: list[int] = field(default_factory=list)
    """Rules in force that did not fit the prompt."""
    matching_rules: list[Rule] = field(default_factory=list)
    strange: list[str] = field(default_factory=list)
    """The fields and words that make it novel."""
    contradicted: bool = False
    """A rule in force says otherwise than its label, so it is no precedent."""


def explain(pipeline: Pipeline, name: str, wait: bool) -> Explanation:
    with pipeline.reading() as connection:
        pk = find_case(connection, name)
        others = other_revisions(connection, [pk])
        decided, case = load_decisions(connection, [pk, *others]), load_cases(connection, [pk])[pk]
        row = connection.execute(
            select(
                *decisions.c["pattern", "group_key", "precedent", "parked"],
                *groups.c["related", "rules"],
                novelties.c.strange,
                recalls.c.recalled,
                cases.c.original,
            )
            .select_from(decisions)
            .join(cases)
            .outerjoin(novelties, novelties.c.pattern == decisions.c.pattern)
            .outerjoin(recalls, recalls.c.pattern == decisions.c.pattern)
            .outerjoin(groups, groups.c.key == decisions.c.group_key)
            .where(cases.c.pk == pk)
        ).one()
        given = connection.execute(
            select(labels).where(labels.c.case_pk == pk, LABEL_STANDS).order_by(labels.c.pk)
        )
        done = select(*actions.c["sort", "analyst", "note", "done_at"]).order_by(actions.c.pk)
        explanation = Explanation(
            blinded(decided[pk]),
            case.content,
            case.fields,
            [str(Related(*alert)) for alert in row.related or ()],
            [_label(label) for label in given],
            [blinded(decided[other]) for other in sorted(others)],
            [Action(*action) for action in connection.execute(done.where(actions.c.case_pk == pk))],
            row.parked,
            bool(case.title),
            context_of(case.fields, current_lists(connection)),
        )
        if decided[pk].lane == "spot-check":
            return explanation
        current, earlier = _votes(connection, pk, row.group_key)
        in_prompts = {pair for vote in current for pair in vote.rules}
        rules = [rule for rule in all_versions(connection) if (rule.id, rule.version) in in_prompts]
        now = current_rules(connection)
    asked_at = min((vote.cast_at for vote in current if vote.prompt), default=None)
    absent = (r for r in now.values() if r.in_force and not r.when and r.id not in dict(in_prompts))
    repeats = decided[pk].decided_by == "precedent"
    precedents = (
        _precedents(pipeline, row.pattern, repeats, {pk, *others}, wait) if row.pattern else []
    )
    return replace(
        explanation,
        original=orjson.loads(row.original),
        set_aside=list(case.set_aside),
        votes=current,
        earlier_votes=earlier,
        partings=partings([v for v in current if v.round == 1], pipeline.config.task.verdicts),
        precedents=precedents or [],
        precedents_ready=precedents is not None,
        rules=rules,
        rules_left_out=[rule.id for rule in absent if asked_at and rule.written_at < asked_at],
        matching_rules=[now[number] for number in row.rules or ()],
        strange=[] if recalled_from(row.recalled).is_known else row.strange or [],
        contradicted=decided[pk].decided_by == "analyst" and row.precedent is None,
    )


def _label(row: Row) -> Label:
    return Label(row.verdict, row.analyst, row.reason, row.given_at, row.pk)


def _votes(
    connection: Connection, case_pk: int, group: str | None
) -> tuple[list[Vote], list[Vote]]:
    rounds = load_rounds(connection, [group or ""])[group or ""]
    counted = [vote.pk for vote in rounds.first.votes + rounds.second.votes]
    own = select(ballots.c.pk).where(ballots.c.case_pk == case_pk)
    rows = connection.execute(
        select(votes, *ballots.c["follows", "rules", "precedents"])
        .join(ballots)
        .where(votes.c.ballot_pk.in_(own) | among(votes.c.pk, counted))
        .order_by(ballots.c.pk, votes.c.member, votes.c.run, votes.c.pk)
    ).all()
    keys = {key for row in rows for key in (row.settings, row.prompt, row.trace)}
    bodies = {
        t.key: orjson.loads(t.body)
        for t in connection.execute(select(texts).where(among(texts.c.key, keys)))
    }
    cited = load_decisions(connection, [pk for row in rows for pk, _, _ in row.precedents])
    found = {
        row.pk: Vote(
            2 if row.follows else 1,
            row.member,
            row.run,
            row.verdict,
            row.rationale,
            row.error,
            row.confidence,
            row.shortened,
            [(rule, version) for rule, version in row.rules],
            [cited[pk].ref for pk, _, _ in row.precedents],
            bodies.get(row.settings),
            bodies.get(row.prompt),
            row.cast_at,
            Trace.from_json(bodies.get(row.trace)),
        )
        for row in rows
    }
    return [v for pk, v in found.items() if pk in counted], [
        v for pk, v in found.items() if pk not in counted
    ]


def _precedents(
    pipeline: Pipeline, pattern: str, repeats: bool, own: set[int], wait: bool
) -> list[ShownPrecedent] | None:
    found: Mapping[int, float | None] | None
    if repeats:
        with pipeline.precedents.lock, pipeline.database.reading() as connection:
            stored = load_patterns(connection, [pattern]).values()
            recalled = pipeline.precedents.recall_all(
                connection, pipeline.config.task.dismissal, stored
            )
        found = {label.case: None for label in recalled[pattern].cited if label.case not in own}
    elif (found := pipeline.retrieval.nearest_to_stored(pattern, own, wait)) is None:
        return None
    query = select(labels).join(decisions, decisions.c.label_pk == labels.c.pk)
    with pipeline.database.reading() as connection:
        given = {
            r.case_pk: r for r in connection.execute(query.where(among(decisions.c.case_pk, found)))
        }
        decided, loaded = load_decisions(connection, [*given]), load_cases(connection, [*given])
    return [
        ShownPrecedent(
            decided[pk].id,
            decided[pk].ref,
            decided[pk].title,
            _label(given[pk]),
            near,
            loaded[pk].content,
        )
        for pk, near in found.items()
        if pk in given
    ]
