"""Asks the policy about each case, and stores the decisions that have changed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from sqlalchemy import Connection

from triage.domain.config import Config
from triage.domain.decision import Standing
from triage.domain.outcome import Code, Outcome
from triage.domain.policy import decide
from triage.pipeline.escalating import record_escalations
from triage.pipeline.gather import Gathered
from triage.pipeline.precedents import PrecedentCache
from triage.pipeline.rules_in_force import RulesInForce
from triage.pipeline.spot_checks import Undrawn, draw_as_decided
from triage.pipeline.trust import task_panel
from triage.store import Row, count_up, update_each
from triage.store.tables import decisions

Moved = dict[int, tuple[Standing, Standing]]
"""By case: how it stood at first, and how it stands now."""

_watchers: ContextVar[tuple[Moved, ...]] = ContextVar("watchers", default=())
_URGENT = (Code.LABELS_CONFLICT, Code.CONTRARY_LABEL)


@contextmanager
def watching() -> Iterator[Moved]:
    """The cases that this thread's decisions move meanwhile."""
    moved: Moved = {}
    token = _watchers.set((*_watchers.get(), moved))
    try:
        yield moved
    finally:
        _watchers.reset(token)


def decide_cases(
    connection: Connection,
    config: Config,
    rules: RulesInForce,
    cache: PrecedentCache,
    case_pks: Sequence[int],
) -> None:
    found = Gathered(connection, config, rules, case_pks)
    rows, standards = found.rows, found.standards
    outcomes = {pk: decide(found.evidence[pk], standards) for pk in rows}
    of_task = task_panel(config.task)
    panels = {pk: _panel(found, rows[pk], outcome, of_task) for pk, outcome in outcomes.items()}
    candidates = [
        Undrawn(pk, row.day, row.ticket, outcome.decided_by, outcome.verdict or "", panel)
        for pk, row in rows.items()
        if row.ticket < config.memory.spot_check_rate and not row.drawn
        if (panel := panels[pk]) and panel in (found.state.panel, of_task)
        if (outcome := outcomes[pk]).decided_by
    ]
    for pk in draw_as_decided(connection, config, standards.trusted, candidates):
        found.evidence[pk].drawn = True
        outcomes[pk] = decide(found.evidence[pk], standards)
    record_escalations(connection, config, rules, cache, found, outcomes)
    _store(
        connection, rows, {pk: _columns(found, rows[pk], outcomes[pk], panels[pk]) for pk in rows}
    )


def _panel(found: Gathered, row: Row, outcome: Outcome, of_task: str) -> str | None:
    """The task and committee whose trust a machine's decision bears on."""
    if outcome.decided_by in (None, "analyst"):
        return None
    if outcome.decided_by == "precedent":
        return of_task
    return str(found.rounds[row.group_key].first.ballots[0].panel)


def _columns(found: Gathered, row: Row, outcome: Outcome, panel: str | None) -> dict[str, Any]:
    voted = found.evidence[row.case_pk].votes.quorum and outcome.decided_by != "precedent"
    return {
        "status": outcome.status,
        "lane": outcome.lane,
        "verdict": outcome.verdict,
        "decided_by": outcome.decided_by,
        "code": outcome.code.value,
        "reason": outcome.reason,
        "item": outcome.lane and _item(row, outcome),
        "panel": panel,
        "escalated": outcome.escalated,
        "parked": outcome.parked,
        "ask": outcome.ask,
        "urgent": outcome.code in _URGENT,
        "voted": voted,
        "surprised": row.case_pk in found.surprised,
    }


def _item(row: Row, outcome: Outcome) -> str:
    """Twins are one item. A conflict of labels and a spot check are each about one case."""
    if outcome.code in (Code.LABELS_CONFLICT, Code.SPOT_CHECK):
        return str(row.case_pk)
    if outcome.code == Code.CONTRARY_LABEL:
        return str(row.pattern)
    return str(row.cluster if outcome.lane == "novel" else row.group_key)


def _store(
    connection: Connection, rows: dict[int, Row], columns: dict[int, dict[str, Any]]
) -> None:
    """Each new outcome gets a number, so that others can ask what has changed."""
    changes, news = {}, []
    for pk, now in columns.items():
        old = rows[pk]._mapping
        if not (changed := {name: value for name, value in now.items() if value != old[name]}):
            continue
        changes[pk] = changed
        if changed.get("escalated") or not changed.keys().isdisjoint(
            ("status", "lane", "verdict", "decided_by")
        ):
            news.append(changed)
        for moved in _watchers.get():
            first, last = (
                Standing(*(side[name] for name in Standing._fields)) for side in (old, now)
            )
            if (first := moved.pop(pk, (first,))[0]) != last:
                moved[pk] = (first, last)
    for number, changed in enumerate(
        news, count_up(connection, "cursor", len(news)) if news else 0
    ):
        changed["changed"] = number
    update_each(connection, decisions, changes)
