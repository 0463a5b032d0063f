"""Tests a rule that acts only through the prompt: the nearest cases, voted on with and without."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlalchemy import Connection, select

from memory import semantic
from memory.digest import digest
from memory.embedding import distinctive
from triage.committee.ballots import Poll, look_up
from triage.committee.runner import Runner, Work
from triage.domain.errors import TriageError
from triage.domain.rule import Rule
from triage.domain.vote import Tally
from triage.pipeline.failures import raise_if_stopped
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.questions import Briefing
from triage.pipeline.rules_in_force import scan
from triage.rules.guard import remember_dismissals
from triage.rules.trial import Trial
from triage.store import Row, among
from triage.store.cases import load_cases
from triage.store.tables import cases, decisions

Approve = Callable[[Work], bool]
"""Is shown the calls and cost, and says whether to go ahead."""

# Of each verdict and of the queue, so that rare attacks are tested too.
NEAREST_OF_EACH = 8
_CANDIDATES_OF_EACH = 5000


def revote(pipeline: Pipeline, runner: Runner, trials: Sequence[Trial], approve: Approve) -> None:
    """Fill in the trials from the committee's votes, if their cost is approved."""
    pipeline.catch_up()
    briefing = Briefing(pipeline.database, pipeline.config)
    plans = [_plan(pipeline, briefing, trial) for trial in trials]
    polls = list(
        {poll.key: poll for plan in plans for _, _, pair in plan for poll in pair}.values()
    )
    runner.estimate(polls)
    if runner.work.calls and not approve(runner.work):
        return
    runner.work = Work()
    runner.hold(polls, lambda poll, complete: None, in_full=True)
    raise_if_stopped(runner.work)
    verdicts = pipeline.config.task.verdicts
    with pipeline.writing() as connection:
        for trial, plan in zip(trials, plans, strict=True):
            trial.revoted = len(plan)
            dismissed = []
            for case_id, row, pair in plan:
                before, after = (_tally(connection, runner, poll) for poll in pair)
                was, now = (t.majority(verdicts) or verdicts[-1] for t in (before, after))
                if row.label_pk is None:
                    trial.clears += bool(after.agreed and not before.agreed)
                elif after.agreed == row.verdict:
                    trial.agrees.append(case_id)
                    trial.fixes += [case_id] * (before.agreed != row.verdict)
                elif verdicts.index(now) < min(
                    verdicts.index(row.verdict), verdicts.index(was)
                ) or (_dismisses(after, row.verdict, verdicts) and not before.agreed):
                    dismissed.append(case_id)
                elif now != row.verdict == was:
                    trial.breaks.append(case_id)
            trial.breaks += dismissed
            trial.dismissed_attacks = sorted(dismissed)
            remember_dismissals(connection, trial.rule, dismissed)


def _dismisses(tally: Tally, label: str, verdicts: Sequence[str]) -> bool:
    return tally.agreed is not None and verdicts.index(tally.agreed) < verdicts.index(label)


def _tally(connection: Connection, runner: Runner, poll: Poll) -> Tally:
    (ballot,) = look_up(connection, [poll], runner.panel, runner.all_seats)
    tally = Tally(tuple(filter(None, ballot.answers.values())), len(runner.all_seats))
    if not tally.quorum:
        raise TriageError("Too many votes failed to test the rule. Check with `triage doctor`.")
    return tally


def _plan(
    pipeline: Pipeline, briefing: Briefing, trial: Trial
) -> list[tuple[str, Row, list[Poll]]]:
    rule = trial.rule
    rows = _nearest(pipeline, rule, trial.dismissed_attacks)
    with pipeline.database.reading() as connection:
        loaded = load_cases(connection, [row.case_pk for row in rows])
    entry = semantic.BookRule(rule.id, 0, rule.text, rule.verdict, rule.when)
    plan = []
    for row in rows:
        asked = briefing.question(loaded[row.case_pk])
        rest = [other for other in asked.rules if other.number != rule.id]
        pair = (replace(asked, rules=rest), replace(asked, rules=[*rest, entry]))
        plan.append((asked.case.id, row, [Poll(digest("rule test", q.key), q) for q in pair]))
    return plan


def _nearest(pipeline: Pipeline, rule: Rule, suspected: Sequence[str]) -> list[Row]:
    """The `suspected` attacks are what holds the rule back, so they are tested in any case."""
    query = select(*decisions.c["case_pk", "pattern", "verdict", "label_pk"]).order_by(
        decisions.c.case_pk.desc()
    )
    sorts = [
        (decisions.c.decided_by == "analyst") & (decisions.c.verdict == v)
        for v in pipeline.config.task.verdicts
    ]
    sorts.append((decisions.c.lane == "disagreement") & decisions.c.label_pk.is_(None))
    with pipeline.database.reading() as connection:
        pools = [
            connection.execute(query.where(sort).limit(_CANDIDATES_OF_EACH)).all() for sort in sorts
        ]
        if rule.when:
            matching = set(scan(connection, rule, pipeline.config))
            pools = [[row for row in pool if row.case_pk in matching] for pool in pools]
        named = query.join(cases).where(among(cases.c.id, suspected), decisions.c.label_pk > 0)
        pools.append(connection.execute(named).all())
    if not (keys := list({row.pattern for pool in pools for row in pool})):
        return []
    (meaning,) = distinctive(pipeline.retrieval.embed([rule.text]))
    nearness = dict(zip(keys, distinctive(pipeline.retrieval.vectors(keys)) @ meaning, strict=True))
    chosen = []
    for pool in pools:
        one_of_each = {row.pattern: row for row in pool}.values()
        chosen += sorted(one_of_each, key=lambda row: -nearness[row.pattern])[:NEAREST_OF_EACH]
    return list({row.case_pk: row for row in chosen}.values())
