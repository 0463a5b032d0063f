"""Records each attack that a machine announces, so that no later doubt can quietly drop it.

A record names its grounds, such as `label:12 rule:3@2`, and ends only if one of those is undone.
A label on a twin, `twin:12`, also ends it by being corrected.
"""

import time
from collections.abc import Mapping

from sqlalchemy import Connection, select

from triage.domain.config import Config
from triage.domain.outcome import Outcome
from triage.pipeline.gather import Gathered
from triage.pipeline.precedents import PrecedentCache, load_patterns
from triage.pipeline.rules_in_force import RulesInForce
from triage.store import among, upsert
from triage.store.backlog import Priority, Step, mark_cases
from triage.store.tables import LABEL_STANDS, decisions, escalations, labels


def label_ground(label_pk: int) -> str:
    return f"label:{label_pk}"


def rule_ground(number: int, rules: RulesInForce) -> str:
    return f"rule:{number}@{rules.since[number].version}"


def record_escalations(
    connection: Connection,
    config: Config,
    rules: RulesInForce,
    cache: PrecedentCache,
    found: Gathered,
    outcomes: Mapping[int, Outcome],
) -> None:
    seriousness = {None: 0} | {name: place for place, name in enumerate(config.task.verdicts)}
    new = [
        (row, outcomes[pk])
        for pk, row in found.rows.items()
        if outcomes[pk].attack and row.label_pk is None
        if seriousness[outcomes[pk].verdict] > seriousness[row.escalated_as]
    ]
    repeating = load_patterns(
        connection, {row.pattern for row, o in new if o.decided_by == "precedent"}
    )
    recalled = (
        cache.recall_all(connection, config.task.dismissal, repeating.values()) if repeating else {}
    )
    rows = []
    for row, outcome in new:
        grounds = [found.state.step]
        if outcome.decided_by == "precedent":
            grounds += [
                f"twin:{label.order}"
                if label.pattern.key == row.pattern
                else label_ground(label.order)
                for label in recalled[row.pattern].cited[:1]
            ]
        elif outcome.decided_by == "memory":
            grounds.append((found.state.model or {}).get("step"))
        elif outcome.decided_by == "rule":
            grounds += [rule_ground(n, rules) for n in row.rules if rules.book.verdicts([n])]
        named = " ".join(sorted(set(filter(None, grounds))))
        made = {"verdict": outcome.verdict, "grounds": named, "made_at": time.time()}
        rows.append({"case_pk": row.case_pk, **made})
    upsert(connection, escalations, rows, ["verdict", "grounds", "made_at"])


def drop_groundless(connection: Connection, rules: RulesInForce, dismissal: str) -> None:
    """The cases are then decided again, and escalated anew if anything still speaks for it."""
    recorded = set(connection.scalars(select(escalations.c.grounds).distinct()))
    named = {ground for grounds in recorded for ground in grounds.split()}
    standing = {rule_ground(number, rules) for number in rules.since}
    query = select(labels.c.pk, decisions.c.labelled_as).where(LABEL_STANDS)
    query = query.join_from(labels, decisions, decisions.c.case_pk == labels.c.case_pk)
    for pk, verdict in connection.execute(
        query.where(
            among(
                labels.c.pk, {int(g.partition(":")[2]) for g in named if not g.startswith("rule:")}
            )
        )
    ):
        standing.update([label_ground(pk), *[f"twin:{pk}"] * (verdict != dismissal)])
    if void := [grounds for grounds in recorded if not standing.issuperset(grounds.split())]:
        theirs = select(escalations.c.case_pk).where(among(escalations.c.grounds, void))
        mark_cases(connection, Step.DECIDE, decisions.c.case_pk.in_(theirs), priority=Priority.NEAR)
        connection.execute(escalations.delete().where(among(escalations.c.grounds, void)))
