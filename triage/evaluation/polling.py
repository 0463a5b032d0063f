"""Collects an evaluation's votes. Its cases are never stored as cases, nor enter the queue."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select

from memory.digest import digest
from triage.cases.reading import Reader
from triage.cases.records import Input
from triage.committee.ballots import Poll
from triage.committee.runner import Runner
from triage.domain.case import Case, headline
from triage.evaluation.sheet import Sheet, load_sheet
from triage.evaluation.spool import Spool
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.questions import Briefing
from triage.store import chunks, rows_of
from triage.store.tables import cases, decisions


@dataclass(frozen=True)
class Subjects:
    """The cases under evaluation, in order. Only their names are held in memory."""

    titles: dict[str, str]
    spool: Spool

    @classmethod
    def read(cls, pipeline: Pipeline, given: Input) -> "Subjects":
        subjects = cls({}, Spool())
        for case in (item.case for item in Reader(pipeline.config).read_all(given)):
            subjects.titles[case.id] = (case.title or headline(case.content))[:200]
            subjects.spool.append(case)
        return subjects

    def case(self, row: int) -> Case:
        kept = self.spool[row]
        kept["time"] = kept["time"] and datetime.fromisoformat(kept["time"])
        return Case(**kept | {"set_aside": [tuple(field) for field in kept["set_aside"]]})

    def cases(self) -> Iterator[Case]:
        return map(self.case, range(len(self.titles)))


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
