"""Rules from labels."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from sqlalchemy import Connection

from memory.candidates import Candidate, Form, candidates
from memory.conditions import parse
from memory.lists import Lists
from memory.noise import name_words
from memory.proposals import EXCEPTION, LEAST_SUPPORT, SLIP, Search, bits_of, count
from memory.tokens import is_privileged
from triage.committee.secrets import mask_text
from triage.domain.config import Config
from triage.domain.rule import Rule
from triage.domain.task import Task
from triage.domain.trust import error_bound
from triage.pipeline.entities import entities
from triage.rules.examples import IS_LABELLED, MAX_LABELLED, Example, load_examples
from triage.store.lists import current_lists
from triage.store.rules import current_rules
from triage.store.tables import decisions

_MAX_UNLABELLED, _NAMED = 5000, 20
_BY_CHANCE, _LARGE = 2.0, 40
_SEVERITY = re.compile(r"\b(?:severity|level|priority|urgency)\b")


@dataclass(frozen=True)
class Proposal:
    when: str
    verdict: str
    text: str
    support: int
    """Labelled cases that it matches, and agrees with."""
    counter_examples: list[str]
    """The ids of those that it matches, and that are labelled otherwise."""
    error_bound: float
    """At 95%, on cases like the labelled ones."""
    waiting: int
    """Cases that it matches, and whose votes are split or have yet to come."""
    matches: int
    """Those, and all other cases that it matches."""
    examples: list[str]

    @property
    def rule(self) -> Rule:
        return Rule(self.text, self.verdict, self.when, state="draft", cases=self.examples)


def propose(connection: Connection, config: Config, limit: int) -> list[Proposal]:
    labelled = load_examples(connection, IS_LABELLED, MAX_LABELLED)
    lists, rules = current_lists(connection), current_rules(connection)
    ruled = {number: rule.verdict for number, rule in rules.items() if rule.in_force}
    conditions = _conditions(labelled, config.task, lists, ruled, 2 * limit)
    known = {(rule.when, rule.verdict) for rule in rules.values()}
    conditions = [pair for pair in conditions if pair not in known]
    waits = decisions.c.status.in_(["pending", "review"])
    everyone = labelled + [
        example
        for part in (waits, ~waits)
        for example in load_examples(
            connection, part & decisions.c.label_pk.is_(None), _MAX_UNLABELLED * bool(conditions)
        )
    ]
    found = []
    for when, verdict in conditions:
        test = parse(when, verdict == config.task.dismissal or None, lists)
        found.append(
            _measured(when, verdict, [case for case in everyone if test(case.facts)], ruled)
        )
    return _most_useful(found, limit)


def _conditions(
    labelled: Sequence[Example], task: Task, lists: Lists, ruled: dict[int, str | None], limit: int
) -> list[tuple[str, str]]:
    size, fields = len(labelled), [case.fields for case in labelled]

    @cache
    def search(dismissing: bool) -> Search:
        tests = candidates(fields, dismissing, LEAST_SUPPORT, lists)
        # To dismiss by what a case is not would take in whatever is new.
        return Search((t for t in tests if not dismissing or t.form != Form.UNEQUAL), size)

    def explain(verdict: str, cost: int) -> Iterator[tuple[str, int, int]]:
        """Each condition, with the labels for it and against it."""
        rows = [row for row, case in enumerate(labelled) if case.label == verdict]
        if len(rows) < LEAST_SUPPORT:
            return
        agreeing, tests = bits_of(rows, size), search(dismissing := verdict == task.dismissal)
        covered = [row for row in rows if verdict in map(ruled.get, labelled[row].rules)]
        # A dismissal must beat the usual share of its verdict. An escalation, only a coin.
        share = len(rows) / size if dismissing else min(len(rows) / size, 0.5)
        for found in tests.cover(agreeing, bits_of(covered, size), limit, cost):
            support, errors = int(count(found.bits & agreeing)), int(count(found.bits & ~agreeing))
            vague = dismissing and all(map(_is_vague, found.tests))
            if not vague and tests.by_chance(found, support, errors, share) < _BY_CHANCE:
                yield found.when, support, errors

    found = {verdict: list(explain(verdict, SLIP)) for verdict in task.verdicts}
    # Slips would show in nearly every large rule. If they do not, an attack is no slip.
    pure = [not errors for rules in found.values() for _, n, errors in rules if n >= _LARGE]
    if 2 * sum(pure) > len(pure) + 1:
        found[task.dismissal] = list(explain(task.dismissal, EXCEPTION))
    return [(when, verdict) for verdict, rules in found.items() for when, _, _ in rules]


def _is_vague(test: Candidate) -> bool:
    """No ground for a dismissal by itself: a size, a severity, or a privileged account."""
    is_account = any(name.startswith("user") for name in entities([(test.field, "x")], {}))
    is_scale = test.form == Form.THRESHOLD or bool(_SEVERITY.search(name_words(test.field)))
    return is_scale or (is_account and is_privileged(test.value))


def _measured(
    when: str, verdict: str, matched: list[Example], ruled: dict[int, str | None]
) -> tuple[Proposal, dict[int, int]]:
    """With what each of its cases is worth: as one of those to come, and again if it waits."""
    agreeing = [case.id for case in matched if case.label == verdict]
    contrary = [case.id for case in matched if case.label not in (None, verdict)]
    proposal = Proposal(
        when,
        verdict,
        mask_text(f"Cases where {when} are {verdict}."),
        len(agreeing),
        contrary,
        error_bound(len(contrary), len(agreeing) + len(contrary)),
        sum(case.waits for case in matched),
        len(matched),
        agreeing[:_NAMED],
    )
    return proposal, {c.pk: 1 + c.waits for c in matched if verdict not in map(ruled.get, c.rules)}


def _most_useful(found: list[tuple[Proposal, dict[int, int]]], limit: int) -> list[Proposal]:
    """Each is ranked by what it adds to those before it, as far as it can be relied on."""
    chosen: list[Proposal] = []
    taken: set[int] = set()

    def gain(entry: tuple[Proposal, dict[int, int]]) -> float:
        return sum(v for pk, v in entry[1].items() if pk not in taken) * (1 - entry[0].error_bound)

    found = [entry for entry in found if entry[0].support >= LEAST_SUPPORT]
    while (found := [entry for entry in found if gain(entry)]) and len(chosen) < limit:
        # Harmless cases are the many, and must not crowd out the rules that catch attacks.
        counts = Counter(proposal.verdict for proposal in chosen)
        best = max(found, key=lambda entry: (2 * counts[entry[0].verdict] < limit, gain(entry)))
        chosen.append(best[0])
        taken.update(best[1])
    return chosen
