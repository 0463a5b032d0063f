"""Keeps what the labels say about each pattern up to date."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import orjson
from sqlalchemy import Connection, func, select

from memory.calibration import Calibration, calibrate
from memory.recurrence import AMPLE, Recalled
from memory.tokens import SORT_SHIFT
from triage.domain.config import Config
from triage.domain.evidence import NOTHING_RECALLED
from triage.domain.label import verdicts_given
from triage.pipeline.precedents import (
    LABELLED,
    PrecedentCache,
    load_patterns,
    load_precedents,
    pattern_from,
)
from triage.pipeline.rules_in_force import RulesInForce
from triage.store import Row, among, count_up, load_state, rows_of, set_state, update_each
from triage.store.backlog import Priority, Step, mark_cases, mark_cases_by, mark_patterns
from triage.store.labels import label_histories, newest_label
from triage.store.tables import (
    ballots,
    decisions,
    due_patterns,
    groups,
    opinions,
    patterns,
    recalls,
)

QUEUE_HEAD = 60
_CALIBRATED_ON, _RECALIBRATE_AFTER = 2000, 1.1

_UNLABELLED = (
    select(decisions.c.case_pk)
    .where(decisions.c.pattern == recalls.c.pattern, decisions.c.label_pk.is_(None))
    .exists()
)


@lru_cache(maxsize=1 << 12)
def recalled_from(stored: str | None) -> Recalled:
    return Recalled(**orjson.loads(stored)) if stored else NOTHING_RECALLED


def _stored(found: Recalled, dismissal: str) -> dict[str, str | None]:
    """With what further agreeing labels must match, if they can add nothing to it."""
    told = {name: value for name, value in vars(found).items() if value and name != "cited"}
    secure: list[Any] | None = None
    if found.verdict not in (None, dismissal) and not (found.loosely or found.outweighable):
        secure = [found.verdict, None, None]
    elif found.verdict == dismissal and found.labels == AMPLE and not found.warning:
        secure = [found.verdict, found.rules_seen, found.familiar]
    return {
        "recalled": orjson.dumps(told).decode() if told else None,
        "secure": orjson.dumps(secure).decode() if secure else None,
    }


def recall_patterns(
    connection: Connection,
    config: Config,
    cache: PrecedentCache,
    keys: Collection[str],
    priority: int,
) -> None:
    """Recall these anew, and mark the cases of those that come out otherwise."""
    connection.execute(due_patterns.delete().where(among(due_patterns.c.pattern, keys)))
    query = select(*recalls.c["pattern", "kind", "secure", "recalled"], patterns.c.command)
    query = query.join(patterns, patterns.c.key == recalls.c.pattern)
    rows = rows_of(connection, query.where(among(recalls.c.pattern, keys), _UNLABELLED))
    cache.update(connection, config.task.dismissal)
    cache.need(connection, {(row.kind, row.command) for row in rows})
    wanted = load_patterns(
        connection, [r.pattern for r in rows if cache.has_any(r.kind, r.command)]
    )
    changed, forms = {}, {}
    for key, _, secure, before, _ in rows:
        found = cache.recall(wanted[key]) if key in wanted else NOTHING_RECALLED
        if id(found) not in forms:
            forms[id(found)] = (found, _stored(found, config.task.dismissal))
        if (now := forms[id(found)][1])["recalled"] != before or now["secure"] != secure:
            changed[key] = now
    update_each(connection, recalls, changed)
    mark_cases_by(connection, Step.DECIDE, "pattern", changed, priority)


def take_up_labels(
    connection: Connection, config: Config, rules: RulesInForce, case_pks: Sequence[int]
) -> bool:
    """Work out which of these grouped cases are precedents, and mark all that a change bears on.

    Returns whether any earlier label now counts differently.
    """
    rows = rows_of(
        connection,
        select(
            *decisions.c["case_pk", "pattern", "label_pk", "precedent", "overrules", "labelled_as"],
            groups.c.rules,
        )
        .add_columns(*patterns.c["kind", "command"])
        .join_from(decisions, groups, groups.c.key == decisions.c.group_key)
        .join(patterns, patterns.c.key == decisions.c.pattern)
        .where(among(decisions.c.case_pk, case_pks)),
    )
    histories, newest = label_histories(connection, case_pks), newest_label(connection)
    changes = {
        row.case_pk: _standing(histories[row.case_pk], row.rules, rules, config.task.verdicts)
        for row in rows
    }
    rows = [row for row in rows if tuple(changes[row.case_pk].values()) != row[2:6]]
    if not rows:
        return False
    update_each(connection, decisions, {row.case_pk: changes[row.case_pk] for row in rows})
    count_up(connection, "label_changes", len(rows))
    revised = [r for r in rows if r.label_pk or changes[r.case_pk]["label_pk"] < newest]
    if revised:
        count_up(connection, "revised")
        _mark_citers(connection, {row.case_pk for row in revised if row.label_pk})
    by_kind = defaultdict(list)
    for row in rows:
        by_kind[row.kind].append(None if row.label_pk else histories[row.case_pk][-1])
    verdicts = defaultdict(set)
    for row in rows:
        verdicts[row.kind].add(changes[row.case_pk]["precedent"])
    _mark_kinds(connection, rules, by_kind, verdicts)
    _mark_near(connection, rows, {row.pattern for row in rows if row.rules})
    return bool(revised)


def _standing(
    history: list[dict[str, Any]], matching: list[int], rules: RulesInForce, verdicts: Sequence[str]
) -> dict[str, Any]:
    if not history:
        return {"label_pk": None, "precedent": None, "overrules": None, "labelled_as": None}
    given, newest = verdicts_given(history), history[-1]
    verdict = min(given) if len(given) == 1 else None
    against = [n for n in matching if verdict and rules.book.verdicts([n]) - {verdict}]
    later = any(newest["given_at"].timestamp() > rules.began(number) for number in against)
    return {
        "label_pk": newest["pk"],
        "precedent": None if against else verdict,
        "overrules": verdict if later else None,
        "labelled_as": max(given, key=verdicts.index),
    }


def _mark_kinds(
    connection: Connection,
    rules: RulesInForce,
    new_labels: dict[str, list[dict[str, Any] | None]],
    verdicts: dict[str, set[str | None]],
) -> None:
    """A label bears on its whole kind, but for the patterns that it only confirms once more."""
    forms = defaultdict(list)
    query = select(*recalls.c["kind", "secure"]).where(among(recalls.c.kind, new_labels)).distinct()
    for kind, secure in rows_of(connection, query.where(recalls.c.secure.is_not(None))):
        verdict, rules_seen, familiar = orjson.loads(secure)
        if verdicts[kind] == {verdict} and all(
            label
            and rules_seen in (None, rules.written_by(label["given_at"].timestamp()))
            and (familiar is None or {*label["related"]} <= {*familiar})
            for label in new_labels[kind]
        ):
            forms[kind].append(secure)
    mark_patterns(connection, among(recalls.c.kind, new_labels.keys() - forms.keys()))
    for kind, confirmed in forms.items():
        others = recalls.c.secure.is_(None) | recalls.c.secure.not_in(confirmed)
        mark_patterns(connection, recalls.c.kind == kind, others)


def _mark_near(connection: Connection, rows: Sequence[Row], ruled: set[str]) -> None:
    if commands := {row.command for row in rows} - {None}:
        theirs = select(patterns.c.key).where(among(patterns.c.command, commands))
        mark_patterns(connection, recalls.c.pattern.in_(theirs))
    head = select(groups.c.pattern).join(opinions, opinions.c.group_key == groups.c.key)
    due = select(due_patterns.c.pattern).where(due_patterns.c.pattern == groups.c.pattern).exists()
    near = {row.pattern for row in rows}
    near.update(connection.scalars(head.where(opinions.c.rank < QUEUE_HEAD, due)))
    mark_patterns(connection, among(recalls.c.pattern, near), priority=Priority.NEAR)
    mark_cases_by(connection, Step.DECIDE, "pattern", ruled, Priority.NEAR)


def _mark_citers(connection: Connection, case_pks: set[int]) -> None:
    """A second round may have leant on these cases' labels."""
    query = select(decisions.c.group_key, ballots.c.precedents).where(
        ballots.c.follows.is_not(None)
    )
    rows = (
        connection.execute(
            query.join_from(ballots, decisions, decisions.c.case_pk == ballots.c.case_pk)
        )
        if case_pks
        else ()
    )
    citers = {key for key, shown in rows if any(pk in case_pks for pk, _, _ in shown)}
    mark_cases_by(connection, Step.DECIDE, "group_key", citers)


def review_calibration(connection: Connection, config: Config) -> None:
    """Each time the labels have grown by a tenth, from the labels until then."""
    state = load_state(connection)
    count = connection.scalar(select(func.count()).where(decisions.c.label_pk.is_not(None))) or 0
    steps = math.floor(math.log(max(count, 1), _RECALIBRATE_AFTER))
    count = min(count, math.ceil(_RECALIBRATE_AFTER**steps))
    if state.calibrated_on == (stamp := f"{count} {state.revised}"):
        return
    query = LABELLED.where(decisions.c.label_pk > 0).offset(max(count - _CALIBRATED_ON, 0))
    found = load_precedents(connection, query.limit(min(count, _CALIBRATED_ON)))
    taught = [label for label in found if label.verdict]
    now = calibrate(taught, config.task.dismissal, config.memory.max_missed)
    before = Calibration(**state.calibration or {})
    set_state(connection, calibration=vars(now), calibrated_on=stamp)
    told = recalls.c.recalled.is_not(None)
    if sorts := {*now.incidental} ^ {*before.incidental}:
        kinds = _kinds_with(connection, sorts, config.task.dismissal)
        mark_patterns(connection, told, among(recalls.c.kind, kinds))
    if now.labels_needed != before.labels_needed:
        mark_cases(
            connection, Step.DECIDE, decisions.c.pattern.in_(select(recalls.c.pattern).where(told))
        )


def _kinds_with(connection: Connection, sorts: set[int], dismissal: str) -> set[str]:
    """Those whose dismissed cases have a token of these sorts. No other can rest on one."""
    query = LABELLED.where(decisions.c.label_pk > 0, decisions.c.precedent == dismissal)
    return {
        pattern.kind
        for pattern in map(pattern_from, connection.execute(query))
        if not sorts.isdisjoint((pattern.tokens >> SORT_SHIFT).tolist())
    }
