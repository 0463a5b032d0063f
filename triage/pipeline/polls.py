"""What the committee is asked about each group of twins, in its first round and in its second."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from memory.digest import digest
from memory.recurrence import Recalled
from triage.committee.ballots import Poll
from triage.domain.related import Related, kinds_of
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.precedents import load_patterns
from triage.pipeline.questions import Briefing
from triage.pipeline.related import related_to
from triage.store import among, chunks, rows_of
from triage.store.cases import OTHER_REVISIONS, load_cases
from triage.store.tables import cases
from triage.store.votes import Round

_PRECEDENTS_SHOWN = 3
# Recall has no similarity to give. These keep the order, and put a warning nearest of all.
_WARNING, _CITED = 1.0, 0.9


@dataclass(frozen=True)
class Subject:
    """The one case that is voted on for a group of twins."""

    case_pk: int
    group: str
    pattern: str
    moment: float | None
    related: list[Related]
    first: Round
    one_vote: bool


def polls_for(pipeline: Pipeline, subjects: Sequence[Subject], second: bool) -> Iterator[Poll]:
    briefing, dismissal = (
        Briefing(pipeline.database, pipeline.config),
        pipeline.config.task.dismissal,
    )
    for chunk in chunks(subjects, 64):
        with pipeline.precedents.lock, pipeline.database.reading() as connection:
            loaded = load_cases(connection, [subject.case_pk for subject in chunk])
            revisions = rows_of(connection, OTHER_REVISIONS.where(among(cases.c.pk, loaded)))
            in_full = _related_in_full(connection, chunk, pipeline.config.memory.window)
            found = load_patterns(connection, {subject.pattern for subject in chunk})
            recalled = pipeline.precedents.recall_all(connection, dismissal, found.values())
        for subject in chunk:
            pk, ballot = subject.case_pk, next(iter(subject.first.ballots), None)
            own, known = (
                {pk, *(r.other_pk for r in revisions if r.pk == pk)},
                recalled[subject.pattern],
            )
            if not second:
                shown = _first_precedents(subject, known)
            elif shown := pipeline.retrieval.nearest_to_stored(subject.pattern, own) or {}:
                shown = shown | (
                    {known.warning: 0.0} if known.warning and known.warning not in shown else {}
                )
            else:
                continue
            shown = {case: near for case, near in shown.items() if case not in own}
            question = briefing.question(loaded[pk], in_full.get(pk) or subject.related, shown)
            tally, follows = subject.first.tally, ballot.key if ballot and second else None
            split_under = (
                dict(ballot.rules) if ballot and tally.quorum and not tally.agreed else None
            )
            new = (
                []
                if split_under is None
                else [r.number for r in question.rules if r.number not in split_under]
            )
            confirms = (
                dismissal if subject.one_vote and question.precedents and not second else None
            )
            key = digest(str(pk), follows or "", question.key)
            yield Poll(key, question, pk, follows, new, kinds_of(subject.related), confirms)


def _related_in_full(
    connection: Connection, subjects: list[Subject], window: float
) -> dict[int, list[Related]]:
    crowded = [s for s in subjects if any(alert.when == "around" for alert in s.related)]
    return related_to(connection, crowded, window, in_full=True)


def _first_precedents(subject: Subject, recalled: Recalled) -> dict[int, float]:
    """A nearby attack, and the dismissed cases from which it differs."""
    shown = {recalled.warning: _WARNING} if recalled.warning else {}
    if subject.first.tally.quorum and not subject.one_vote:
        # New labels reach it in the second round, so each need not cost it a first round too.
        earlier = subject.first.ballots[0].precedents
        return shown | {pk: near for pk, _, near in earlier if near < _WARNING}
    cited = recalled.cited[:_PRECEDENTS_SHOWN] if recalled.variant or recalled.verdict else ()
    return shown | {label.case: _CITED for label in cited}
