"""Collects an evaluation's votes. Its cases are never stored as cases, nor enter the queue."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from uuid import uuid4

from pydantic import ValidationError
from sqlalchemy import select

from memory.digest import digest
from triage.committee.ballots import Poll
from triage.committee.call_budget import CallBudget
from triage.committee.runner import Runner
from triage.domain.config import explain
from triage.domain.errors import InputError
from triage.domain.member_config import GivenFunction
from triage.evaluation.sheet import Sheet, load_sheet
from triage.evaluation.subjects import Subjects
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.questions import Briefing
from triage.store import chunks, rows_of
from triage.store.tables import cases, decisions


def function_runner(
    pipeline: Pipeline, agent: Callable[[Any], Any], settings: dict[str, Any]
) -> Runner:
    if not callable(agent):
        raise InputError(f"`agent` is a function of one argument, not {type(agent).__name__}.")
    name = getattr(getattr(agent, "func", agent), "__name__", type(agent).__name__)
    # Nothing shows whether a function, or anything that it calls, has changed since the last time.
    settings = {"version": uuid4().hex, "retries": 0, **settings}
    try:
        member = GivenFunction(function="given:agent", name=name, call=partial(agent), **settings)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    budget = CallBudget(pipeline.database, pipeline.config.max_calls_per_day, None)
    return Runner(pipeline.database, pipeline.config.task, [member], pipeline.folder, budget)


def polls(pipeline: Pipeline, subjects: Subjects, memory: str, name: str | None) -> Iterator[Poll]:
    briefing = Briefing(pipeline.database, pipeline.config)
    own = _own_labels(pipeline) if memory in ("precedents", "both") else {}
    for chunk in chunks(subjects.cases(), 64):
        same = [{*own.get(case.id, ()), *own.get(case.content_hash, ())} for case in chunk]
        found = pipeline.retrieval.nearest_to_cases(chunk, same) if own else [{}] * len(chunk)
        for case, matches in zip(chunk, found, strict=True):
            question = briefing.question(case, (), matches, with_rules=memory in ("rules", "both"))
            yield Poll(digest("evaluation", name or "", question.key), question)


def _own_labels(pipeline: Pipeline) -> dict[str, list[int]]:
    """Labelled cases by id and by content: a case that has either is the same case."""
    query = select(*cases.c["pk", "id", "content_hash"]).join(decisions)
    own = defaultdict(list)
    with pipeline.database.reading() as connection:
        for pk, case_id, content in rows_of(
            connection, query.where(decisions.c.label_pk.is_not(None))
        ):
            own[case_id].append(pk)
            own[content].append(pk)
    return dict(own)


def live_sheet(
    pipeline: Pipeline, runner: Runner, subjects: Subjects, memory: str, name: str | None
) -> Sheet:
    keys: list[str] = []
    done = 0

    def noted() -> Iterator[Poll]:
        for poll in polls(pipeline, subjects, memory, name):
            keys.append(poll.key)
            yield poll

    def count(_poll: Poll, _complete: bool) -> None:
        nonlocal done
        pipeline.progress("Voting", done := done + 1, len(subjects.titles))

    remaining = noted()
    runner.hold(remaining, count, in_full=True)
    # If every member was stopped, the cases not reached may still have votes from before.
    for _ in remaining:
        pass
    seats = {
        seat: (member.title, run)
        for member, names in runner.seats.items()
        for run, seat in enumerate(names, 1)
    }
    return load_sheet(pipeline.database, pipeline.config.task.verdicts, keys, seats)
