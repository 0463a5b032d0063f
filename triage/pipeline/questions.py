"""Puts a case, the rules that apply and its precedents together as a question."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import select

from triage.cases.sources import sources_of
from triage.committee.question import Example, Question, Shown
from triage.domain.case import Case
from triage.domain.config import Config
from triage.domain.errors import InputError
from triage.domain.fields import flatten
from triage.domain.related import Related
from triage.domain.rule import book_of, facts_of
from triage.pipeline.context import context_of
from triage.pipeline.entities import entities
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.related import Seen, find_related
from triage.store import Database, among, rows_of
from triage.store.cases import load_cases
from triage.store.lists import current_lists
from triage.store.rules import current_rules
from triage.store.tables import IS_PRECEDENT, decisions, labels
from triage.store.tables import cases as case_table

MAX_BRIEFED = 100
_MAX_RELATED = 200


class Briefing:
    def __init__(self, database: Database, config: Config) -> None:
        self._database, self._task = database, config.task
        with database.reading() as connection:
            self._lists = current_lists(connection)
            self._rules = book_of(current_rules(connection).values(), config, self._lists)

    def question(
        self,
        case: Case,
        related: Sequence[Related] = (),
        precedents: Mapping[int, float] | None = None,
        with_rules: bool = True,
    ) -> Question:
        """`precedents` has the similarity of each labelled case to show, nearest first."""
        shown = Shown.of(case)
        text = " ".join(value for _, value in shown.fields)
        titles = (alert.title for alert in related)
        matching = self._rules.matching(facts_of(case, titles)) if self._rules.conditional else []
        rules = self._rules.select(text, matching) if with_rules else []
        lines = list(map(str, related[:_MAX_RELATED]))
        lines += [f"and {len(related) - _MAX_RELATED} more"] * (len(related) > _MAX_RELATED)
        context = (
            context_of(flatten(shown.content), self._lists) if with_rules and self._lists else []
        )
        return Question(self._task, shown, rules, self._examples(precedents or {}), lines, context)

    def _examples(self, precedents: Mapping[int, float]) -> list[Example]:
        if not precedents:
            return []
        query = select(*labels.c["case_pk", "verdict", "reason"]).join_from(
            decisions, labels, labels.c.pk == decisions.c.label_pk
        )
        with self._database.reading() as connection:
            cases = load_cases(connection, list(precedents))
            found = rows_of(
                connection, query.where(among(decisions.c.case_pk, precedents), IS_PRECEDENT)
            )
        given = {row.case_pk: row for row in found}
        return [
            Example(pk, Shown.of(cases[pk]), given[pk].verdict, given[pk].reason, similarity)
            for pk, similarity in precedents.items()
            if pk in given
        ]


def brief(pipeline: Pipeline, cases: Sequence[Case]) -> list[dict[str, Any]]:
    """What a member would be shown about each of these cases, which need not be stored."""
    if len(cases) > MAX_BRIEFED:
        raise InputError(f"That is {len(cases):,} cases. Ask about at most {MAX_BRIEFED} at once.")
    config = pipeline.config
    paths, own, related = sources_of(config.source).entity_paths, [], []
    with pipeline.database.reading() as connection:
        for case in cases:
            names = entities(case.fields, paths)
            seen = (
                [Seen(case.time.timestamp(), case.pattern.kind, case.title, names)]
                if case.time
                else []
            )
            itself = (case_table.c.id == case.id) & (case_table.c.source == case.source)
            own.append(set(connection.scalars(select(case_table.c.pk).where(itself))))
            related += find_related(connection, seen, config.memory.window, in_full=True) or [[]]
    precedents = pipeline.retrieval.nearest_to_cases(cases, own)
    questions = map(
        Briefing(pipeline.database, config).question, cases, related, precedents, strict=True
    )
    return [question.as_json() for question in questions]
