"""What each rule has done so far."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields

import orjson
from sqlalchemy import Connection, String, cast, func, select

from triage.domain.rule import Rule
from triage.rules.concerns import RULED_CASES, Concern, concerns
from triage.store import rows_of
from triage.store.rules import current_rules
from triage.store.tables import ballots, decisions, labels


@dataclass(frozen=True)
class RuleRecord(Rule):
    touched: int = 0
    """Cases that its condition matches, or with none, that had it in a prompt."""
    resolved: int = 0
    """Splits that it decided, or that ended when it joined the prompt."""
    overruled: int = 0
    """Cases that it touched and an analyst labelled otherwise."""
    concerns: Sequence[Concern] = ()

    @property
    def stored(self) -> Rule:
        return Rule(**{part.name: getattr(self, part.name) for part in fields(Rule)})


def records(connection: Connection) -> list[RuleRecord]:
    rules = current_rules(connection)
    touched: Counter[int] = Counter()
    resolved: Counter[int] = Counter()
    overruled: Counter[int] = Counter()
    outcome = tuple(decisions.c["decided_by", "verdict"])

    query = RULED_CASES.add_columns(*outcome, func.count())
    for numbers, source, verdict, count in rows_of(connection, query.group_by(*outcome)):
        for number in orjson.loads(numbers):
            touched[number] += count
            resolved[number] += count * (source == "rule" and rules[number].verdict == verdict)
            overruled[number] += count * (
                source == "analyst" and rules[number].verdict not in (None, verdict)
            )

    prompt = (cast(ballots.c.rules, String), cast(ballots.c.new_rules, String))
    other = ballots.alias()
    newer = select(other.c.pk).where(
        other.c.case_pk == ballots.c.case_pk, other.c.pk > ballots.c.pk, other.c.follows.is_(None)
    )
    query = (
        select(*prompt, *outcome, labels.c.machine_verdict, func.count())
        .select_from(ballots)
        .join(decisions, decisions.c.case_pk == ballots.c.case_pk)
    )
    query = query.outerjoin(labels, labels.c.pk == decisions.c.label_pk).where(
        prompt[0] != "[]", ballots.c.follows.is_(None), ~newer.exists()
    )
    for shown, new, source, verdict, machine, count in rows_of(
        connection, query.group_by(*prompt, *outcome, labels.c.machine_verdict)
    ):
        for rule in (rules[number] for number, _ in orjson.loads(shown)):
            if not rule.when:
                touched[rule.id] += count
                resolved[rule.id] += count * (
                    source == "committee" and rule.id in orjson.loads(new)
                )
                overruled[rule.id] += count * (
                    machine not in (None, verdict) and rule.verdict in (None, machine)
                )
    found = concerns(connection, rules, overruled)
    return [
        RuleRecord(
            **vars(r),
            touched=touched[n],
            resolved=resolved[n],
            overruled=overruled[n],
            concerns=found.get(n, ()),
        )
        for n, r in rules.items()
    ]
