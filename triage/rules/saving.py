"""The one way by which a rule is stored, and the guard on its activation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from triage.domain.decision import Move
from triage.domain.rule import Rule
from triage.domain.wording import some_of
from triage.pipeline.pipeline import Pipeline
from triage.rules.editing import check_edit
from triage.rules.trial import Trial, check_rule
from triage.store.rules import append, current_rules


@dataclass(frozen=True)
class Saved:
    rule: Rule
    """As it now stands."""
    changed: bool
    held: str | None = None
    """Why it did not take effect as asked."""
    trial: Trial | None = None
    moves: Sequence[Move] = ()
    """The cases that it moved. Of rules saved together, the last has them all."""


def save_rules(
    pipeline: Pipeline, connection: Connection, wanted: Sequence[Rule], cautious: bool = False
) -> list[Saved]:
    """Within `changing`: store new rules (id 0) and changes to known ones.

    If `cautious`, a conditional dismissal must also match a labelled case, and oppose no rule.
    """
    config = pipeline.config
    # The guard must see every labelled case, however far behind the others are.
    pipeline.settle(connection)
    known = current_rules(connection)
    by_meaning = {rule.meaning: rule for rule in known.values() if rule.state != "retired"}
    wanted = [_merged(rule.checked(config.task), by_meaning) for rule in wanted]
    for rule in wanted:
        check_edit(connection, config.task, rule, known.get(rule.id))
    trials = {
        place: check_rule(connection, config, rule, known.values())
        for place, rule in enumerate(wanted)
        if rule.state == "active" and _takes_effect(rule, known.get(rule.id))
    }
    results = []
    for place, rule in enumerate(wanted):
        # An earlier rule of this batch may have said the same.
        rule, trial = _merged(rule, by_meaning), trials.get(place)
        old = known.get(rule.id)
        held = (
            _objection(trial, cautious and rule.verdict == config.task.dismissal) if trial else None
        )
        if held:
            # A bad edit leaves the rule that works in force.
            rule = old if old and old.state == "active" else replace(rule, state="draft")
        changed = old is None or _content(rule) != _content(old)
        rule = append(connection, rule) if changed or old is None else old
        known[rule.id] = by_meaning[rule.meaning] = rule
        results.append(Saved(rule, changed, held, trial))
    return results


def _merged(rule: Rule, by_meaning: dict[str, Rule]) -> Rule:
    """A new rule that a known one already states becomes a change to that one."""
    if rule.id or rule.state == "retired" or (same := by_meaning.get(rule.meaning)) is None:
        return rule
    return replace(
        same,
        state="active" if "active" in (rule.state, same.state) else "draft",
        expires=rule.expires or (same.expires if same.in_force else None),
        override=rule.override or same.override,
        cases=list(dict.fromkeys([*same.cases, *rule.cases])),
        author=rule.author,
        origin=rule.origin,
    )


def _takes_effect(rule: Rule, old: Rule | None) -> bool:
    return old is None or not old.in_force or old.meaning != rule.meaning


def _content(rule: Rule) -> tuple[object, ...]:
    return (
        rule.text,
        rule.verdict,
        rule.when,
        rule.expires,
        rule.state,
        rule.override,
        rule.always_ask,
        list(rule.cases),
    )


def _objection(trial: Trial, cautious: bool) -> str | None:
    if (attacks := trial.dismissed_attacks) and not trial.rule.override:
        does = "may" if trial.acts_through_prompt else "would"
        return f"it {does} dismiss labelled attacks ({some_of(attacks)})"
    if cautious and trial.rule.when and not trial.agrees:
        return "no labelled case matches it"
    if cautious and trial.conflicts:
        return f"it contradicts rule {trial.conflicts[0]}"
    return None
