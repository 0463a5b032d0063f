"""A run: the committee on every open case, then a second round on the splits, with precedents."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, case, func, select, true

from triage.cases.records import Input
from triage.committee.ballots import Poll
from triage.committee.identity import recorded_panel
from triage.committee.question import Question
from triage.committee.runner import Runner
from triage.domain.case import Case
from triage.domain.outcome import Code
from triage.domain.related import Related
from triage.pipeline.failures import record_failures
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.polls import Subject, polls_for
from triage.pipeline.questions import Briefing
from triage.pipeline.recorded_votes import Recorded, store_recorded
from triage.pipeline.trust import use_panel
from triage.store import among, chunks, rows_of, update_each
from triage.store.cases import find_cases
from triage.store.tables import ballots, decisions, groups, votes
from triage.store.votes import Round, load_rounds

FIRST_RETRY = 15
_DECIDE_EVERY = 200
_OPEN = decisions.c.ask.expression
_NOT_IN_QUEUE = decisions.c.lane.is_(None)


def use_recorded_votes(pipeline: Pipeline, given: Input) -> Recorded:
    def locate(connection: Connection, ids: list[str]) -> dict[str, tuple[str, int]]:
        found = find_cases(connection, ids).items()
        return {name: (f"recorded {pk}", pk) for name, pk in found if isinstance(pk, int)}

    task = pipeline.config.task
    recorded = store_recorded(pipeline.database, task, given, locate)
    with pipeline.database.writing() as connection:
        use_panel(connection, recorded_panel(task, recorded.members))
    return recorded


def waits_for_votes(pipeline: Pipeline) -> bool:
    query = select(decisions.c.case_pk).where(_OPEN, decisions.c.status == "pending").limit(1)
    with pipeline.database.reading() as connection:
        return connection.scalar(query) is not None


def due_groups(pipeline: Pipeline, with_queue: bool) -> list[str]:
    """For a service: the groups to vote on now. After each failure, one waits twice as long."""
    which = _OPEN if with_queue else _OPEN & _NOT_IN_QUEUE
    failures = (
        select(decisions.c.group_key, func.count(), func.max(votes.c.cast_at))
        .select_from(decisions)
        .join(ballots, ballots.c.case_pk == decisions.c.case_pk)
        .join(votes)
        .where(
            which, votes.c.verdict.is_(None), ~ballots.c.closed | (decisions.c.status == "pending")
        )
        .group_by(decisions.c.group_key)
    )
    seats, now = sum(member.runs for member in pipeline.config.committee), datetime.now(UTC)
    with pipeline.database.reading() as connection:
        resting = {
            key
            for key, count, last in rows_of(connection, failures)
            if (now - last).total_seconds() < FIRST_RETRY * 2 ** min(count // seats, 12)
        }
        return [
            row.group_key
            for row in rows_of(connection, _GROUPS.where(which))
            if row.group_key not in resting
        ]


def consult_committee(
    pipeline: Pipeline,
    runner: Runner,
    *,
    revote: bool = False,
    dry_run: bool = False,
    only: Collection[str] | None = None,
) -> None:
    """`only` keeps it to some groups: a batch, beside which workers may be voting on others."""
    scope = true() if only is None else among(decisions.c.group_key, only)
    with ExitStack() as stack:
        if not dry_run:
            pipeline.progress("Waiting for any other run", 0, None)
            stack.enter_context(pipeline.database.voting(shared=only is not None))
        _hold_rounds(pipeline, runner, scope, revote, dry_run)
    # A whole run with nothing left to ask ends earlier failures too. An idle batch says nothing.
    if not dry_run and (only is None or runner.work.stopped or runner.work.calls):
        with pipeline.database.writing() as connection:
            record_failures(connection, pipeline.config, runner.work)


def _hold_rounds(
    pipeline: Pipeline, runner: Runner, scope: ColumnElement[bool], revote: bool, dry_run: bool
) -> None:
    def hold(step: str, subjects: list[Subject], second: bool) -> None:
        voted = 0

        def done(_poll: Poll, _complete: bool) -> None:
            nonlocal voted
            pipeline.progress(step, voted := voted + 1, len(subjects))
            # So that the queue fills meanwhile.
            if voted % _DECIDE_EVERY == 0:
                pipeline.catch_up()

        if dry_run:
            runner.estimate(polls_for(pipeline, subjects, second))
        elif subjects:
            pipeline.progress(step, 0, len(subjects))
            try:
                runner.hold(polls_for(pipeline, subjects, second), done, in_full=False)
            finally:
                pipeline.catch_up()

    by_votes = decisions.c.label_pk.is_(None) & decisions.c.decided_by.is_distinct_from("precedent")
    subjects = find_subjects(
        pipeline, scope & (_OPEN | by_votes if revote else _OPEN), lambda _: True
    )
    if subjects and not dry_run:
        with pipeline.database.writing() as connection:
            use_panel(connection, runner.panel)
            _note_earlier_seats(connection, subjects, runner.panel)
    hold("Voting", subjects, second=False)
    if pipeline.retrieval.has_labels():
        splits = find_subjects(
            pipeline,
            scope & _OPEN & ~_NOT_IN_QUEUE,
            lambda first: first.tally.quorum and not first.tally.agreed,
        )
        pipeline.retrieval.embed_missing({subject.pattern for subject in splits}, pipeline.progress)
        hold("Voting with precedents", splits, second=True)


def _note_earlier_seats(connection: Connection, subjects: list[Subject], panel: str) -> None:
    """Asking again gives a ballot the new committee's seats. Until they fill, the old count."""
    decided = (s.first.ballots[0] for s in subjects if s.first.tally.quorum)
    earlier = {
        ballot.pk: {"earlier": {"panel": ballot.panel, "seats": ballot.seats}}
        for ballot in decided
        if ballot.panel != panel and not ballot.recorded
    }
    update_each(connection, ballots, earlier)


_OLDEST = func.min(decisions.c.case_pk).label("case_pk")
_NEEDS_MORE = func.max(
    case((decisions.c.code.in_([Code.NEEDS_ONE_VOTE, Code.CONFIRMED]), 0), else_=1)
)
# Cases without a verdict go first, in case the day's calls run out.
_GROUPS = (
    select(decisions.c.group_key, _OLDEST, _NEEDS_MORE.label("needs_more"))
    .where(decisions.c.group_key.is_not(None))
    .group_by(decisions.c.group_key)
    .order_by(func.min(case((decisions.c.status == "pending", 0), else_=1)), _OLDEST)
)


def find_subjects(
    pipeline: Pipeline, which: ColumnElement[bool], wanted: Callable[[Round], bool]
) -> list[Subject]:
    subjects = []
    facts = select(*decisions.c["case_pk", "pattern", "moment"], groups.c.related).join_from(
        decisions, groups, groups.c.key == decisions.c.group_key
    )
    with pipeline.database.reading() as connection:
        for chunk in chunks(rows_of(connection, _GROUPS.where(which))):
            rounds = load_rounds(connection, [row.group_key for row in chunk])
            # The case that was voted on before is asked again, so its votes can be kept.
            chosen = {
                (first.ballots[0] if first.ballots else row).case_pk: row
                for row in chunk
                if wanted(first := rounds[row.group_key].first)
            }
            found = {
                pk: rest
                for pk, *rest in rows_of(
                    connection, facts.where(among(decisions.c.case_pk, chosen))
                )
            }
            for pk, row in chosen.items():
                pattern, moment, related = found[pk]
                alerts, first = [Related(*alert) for alert in related], rounds[row.group_key].first
                subjects.append(
                    Subject(pk, row.group_key, pattern, moment, alerts, first, not row.needs_more)
                )
    return subjects


def next_question(pipeline: Pipeline, case_pk: int, itself: Case) -> Question:
    """What the first round would ask about this very case. One that no run has read is bare."""
    for subject in find_subjects(pipeline, decisions.c.case_pk == case_pk, lambda _: True):
        return next(polls_for(pipeline, [replace(subject, case_pk=case_pk)], second=False)).question
    return Briefing(pipeline.database, pipeline.config).question(itself)
