"""What each sort of change bears on. This, and the steps that follow from it, fill the backlog."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, String, cast, func, select

from triage.domain.config import Config
from triage.pipeline.escalating import drop_groundless, label_ground, rule_ground
from triage.pipeline.rules_in_force import RulesInForce, scan
from triage.pipeline.trust import review_trust
from triage.store import Row, among, count_up, last_pk, load_state, rows_of, set_state
from triage.store.backlog import Priority, Step, mark_cases, mark_cases_by, mark_patterns
from triage.store.cases import other_revisions
from triage.store.tables import (
    LABEL_STANDS,
    decisions,
    due_patterns,
    groups,
    labels,
    mentions,
    opinions,
    patterns,
    recalls,
    sightings,
)


def mark_impact(
    connection: Connection, config: Config, rules: RulesInForce, changes: Sequence[Row]
) -> None:
    subjects: dict[str, list[Any]] = defaultdict(list)
    for change in changes:
        subjects[change.sort] += change.subjects
    if "reading" in subjects:
        _forget_derived(connection)
    if subjects.keys() & {"reading", "settings"}:
        _settings(connection, config)
    if subjects.keys() & {"reading", "settings", "trust"}:
        review_trust(connection, config)
        mark_cases(connection, Step.DECIDE, decisions.c.panel.is_not(None))
    if "pruning" in subjects:
        # Those that waited for lack of labels now have fewer twins.
        mark_cases(connection, Step.DECIDE, decisions.c.ask)
    if subjects.keys() & {"cases", "votes"}:
        set_state(connection, draws_due=True)
    _note_step(connection, rules, changes)
    added = subjects["cases"]
    for first, last in zip(added[::2], added[1::2], strict=True):
        unfiled = func.length(decisions.c.pattern).is_(None)
        mark_cases(connection, Step.PATTERN, decisions.c.case_pk.between(first, last), unfiled)
    voted = decisions.alias()
    theirs = select(voted.c.group_key).where(among(voted.c.case_pk, set(subjects["votes"])))
    mark_cases(connection, Step.DECIDE, decisions.c.group_key.in_(theirs))
    _labels(connection, config, {*subjects["labels"], *subjects["withdrawals"]})
    listing = (n for n, rule in rules.rules.items() if rule.lists & {*subjects["lists"]})
    _rules(connection, config, rules, {*subjects["rules"], *listing})
    mark_cases_by(connection, Step.DECIDE, "case_pk", subjects["actions"], Priority.ACTED_ON)
    mark_cases_by(connection, Step.DECIDE, "group_key", subjects["opinions"])
    mark_cases_by(connection, Step.DECIDE, "pattern", subjects["novelties"])
    if "replays" in subjects:
        review_trust(connection, config)
    if subjects["withdrawals"] or subjects["rules"] or "model" in subjects:
        drop_groundless(connection, rules, config.task.dismissal)


def _note_step(connection: Connection, rules: RulesInForce, changes: Sequence[Row]) -> None:
    """Undoing a label or rule takes back what was escalated between it and the next change."""
    if load_state(connection).draws_due:
        # New cases or votes are still being decided, and what they escalate is not its doing.
        return set_state(connection, step=None)
    for change in reversed(changes):
        if change.sort in ("withdrawals", "lists") or change.due:
            return set_state(connection, step=None)
        if change.sort == "rules":
            return set_state(connection, step=rule_ground(change.subjects[-1], rules))
        if change.sort == "labels":
            return set_state(connection, step=label_ground(last_pk(connection, labels)))


def _labels(connection: Connection, config: Config, case_pks: set[int]) -> None:
    mark_cases_by(connection, Step.GROUP, "case_pk", case_pks, Priority.ACTED_ON)
    if pks := sorted(case_pks):
        revisions = other_revisions(connection, pks)
        mark_cases_by(connection, Step.DECIDE, "case_pk", revisions, Priority.NEAR)
        # A related alert that an analyst has dismissed no longer holds up its neighbours.
        query = select(decisions.c.moment).where(
            among(decisions.c.case_pk, pks), decisions.c.moment.is_not(None)
        )
        for start, end in _stretches(sorted(connection.scalars(query)), 2 * config.memory.window):
            near = decisions.c.moment.between(start, end)
            mark_cases(connection, Step.DECIDE, near, decisions.c.surprised)


def _stretches(moments: list[float], reach: float) -> list[tuple[float, float]]:
    found: list[tuple[float, float]] = []
    for moment in moments:
        start = found.pop()[0] if found and found[-1][1] >= moment - reach else moment - reach
        found.append((start, moment + reach))
    return found


def _rules(connection: Connection, config: Config, rules: RulesInForce, numbers: set[int]) -> None:
    if not numbers:
        return
    ruled = select(*groups.c["key", "rules"]).where(cast(groups.c.rules, String) != "[]")
    matched = [key for key, matching in rows_of(connection, ruled) if numbers & {*matching}]
    mark_cases_by(connection, Step.GROUP, "group_key", matched, Priority.NEAR)
    for number in numbers & rules.rules.keys():
        meeting = scan(connection, rules.rules[number], config)
        mark_cases_by(connection, Step.GROUP, "case_pk", meeting, Priority.NEAR)
    if numbers & rules.ever_general:
        dismissed = (decisions.c.decided_by == "precedent") & (
            decisions.c.verdict == config.task.dismissal
        )
        mark_cases(connection, Step.DECIDE, dismissed | decisions.c.ask | decisions.c.urgent)


def _settings(connection: Connection, config: Config) -> None:
    count_up(connection, "revised")
    unknown = opinions.c.verdict.not_in(config.task.verdicts)
    connection.execute(opinions.update().where(unknown).values(verdict=None))
    mark_patterns(connection)
    mark_cases(connection, Step.DECIDE)
    mark_cases(
        connection,
        Step.GROUP,
        decisions.c.case_pk.in_(select(labels.c.case_pk).where(LABEL_STANDS)),
        priority=Priority.ACTED_ON,
    )


def _forget_derived(connection: Connection) -> None:
    """All that is derived from the cases' content is worked out again."""
    connection.execute(decisions.update().values(pattern=None, group_key=None))
    for table in (groups, sightings, mentions, recalls, patterns, due_patterns):
        connection.execute(table.delete())
    set_state(connection, ubiquitous=None, ubiquity_counted=None)
    # At one priority, so that no case is grouped before all are read.
    mark_cases(connection, Step.PATTERN, priority=Priority.ACTED_ON)
