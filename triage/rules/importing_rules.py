"""Stores the rules of an import: those that its rows state, and drafts from their comments."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from triage.cases.records import Rejection
from triage.domain.errors import InputError
from triage.domain.rule import Rule
from triage.domain.task import Task
from triage.domain.wording import some_of
from triage.pipeline.pipeline import Pipeline
from triage.rules.api import Rules
from triage.rules.chatter import is_temporary
from triage.rules.drafts import draft_rules, reword
from triage.rules.editing import check_edit
from triage.rules.feedback_rows import FeedbackRow, rule_rejection
from triage.rules.imported import Imported
from triage.rules.revoting import Approve
from triage.rules.saving import Saved, save_rules
from triage.rules.trial import Trial
from triage.store import upsert
from triage.store.rules import all_versions, current_rules
from triage.store.tables import repeated_rules

# Each trial is a real change, rolled back. The import's own preview covers all the rest.
MAX_TRIALS = 40
_LABELS_FOR_ONE_TEST = 5


def stated_rules(
    pipeline: Pipeline, connection: Connection, rows: Sequence[FeedbackRow], result: Imported
) -> list[Rule]:
    current, in_file = current_rules(connection), {row.rule.meaning for row in rows if row.rule}
    known = {old.meaning: current[old.id] for old in (*all_versions(connection), *current.values())}
    # A row whose condition has changed edits its rule, or the old one would stay in force.
    dropped = {
        (rule.text, case_id): rule
        for rule in current.values()
        if rule.origin and rule.state != "retired" and rule.meaning not in in_file
        for case_id in rule.cases
    }
    stated: dict[str, Rule] = {}
    for row in rows:
        if not row.rule:
            continue
        rule, old = stated.get(row.rule.meaning), known.get(row.rule.meaning)
        # Of several rows, the last to give an expiry holds.
        rule = replace(
            rule or row.rule, author=rule.author if rule else row.analyst, origin=result.number
        )
        rule = replace(
            rule,
            expires=row.rule.expires or rule.expires,
            cases=[*rule.cases, *filter(None, [row.id])],
        )
        # Old rows of a growing spreadsheet must not bring back what a lead has retired or changed.
        taken_back = (
            old and not old.origin and (old.state == "retired" or old.meaning != rule.meaning)
        )
        if old and taken_back and {*old.cases} >= {*rule.cases}:
            continue
        if not old and (old := dropped.pop((rule.text, row.id), None)):
            rule = replace(rule, id=old.id, key=old.key)
        try:
            check_edit(connection, pipeline.config.task, rule, old)
            stated[rule.meaning] = rule
        except InputError as error:
            labels = row.id and row.verdict
            result.rejections.append(
                rule_rejection(row.place, error) if labels else Rejection(row.place, str(error))
            )
    return list(stated.values())


def save_imported(
    pipeline: Pipeline, connection: Connection, rules: Sequence[Rule], origin: int
) -> list[Saved]:
    if not rules:
        return []
    saved = save_rules(
        pipeline, connection, [replace(r, origin=origin) for r in rules], cautious=True
    )
    _hold(connection, (one.rule for one in saved), origin)
    return saved


def _hold(connection: Connection, rules: Iterable[Rule], origin: int) -> None:
    held = [{"rule_id": rule.id, "version": rule.version, "origin": origin} for rule in rules]
    upsert(connection, repeated_rules, held)


def add_drafts(
    pipeline: Pipeline, rows: Sequence[FeedbackRow], origin: int, word_with: str | None
) -> list[Saved]:
    commented = [row for row in rows if row.comment and row.id and row.verdict and not row.rule]
    if not commented:
        return []
    with pipeline.database.reading() as connection:
        # Those that an undo retired may come again.
        known = [
            r for r in current_rules(connection).values() if r.state != "retired" or not r.origin
        ]
    drafted = {(case_id, rule.verdict): rule for rule in known for case_id in rule.cases}
    new = [row for row in commented if (row.id, row.verdict) not in drafted]
    drafts = draft_rules(pipeline, new, [rule for rule in known if rule.state != "retired"])
    if word_with:
        reword(drafts, pipeline.config.task, pipeline.runner(only=word_with))
    rules = sorted((draft.rule for draft in drafts), key=lambda rule: -len(rule.cases))
    trials = Rules(pipeline).test(*rules[:MAX_TRIALS])
    trials.sort(key=lambda trial: (not trial.rule.when, -trial.benefit))
    with pipeline.changing() as connection:
        saved = save_imported(
            pipeline, connection, [*(t.rule for t in trials), *rules[MAX_TRIALS:]], origin
        )
        _hold(
            connection,
            {r.id: r for row in commented if (r := drafted.get((row.id, row.verdict)))}.values(),
            origin,
        )
    return [replace(one, trial=trial) for one, trial in zip(saved, trials, strict=False)] + saved[
        MAX_TRIALS:
    ]


def activate_drafts(pipeline: Pipeline, done: Imported, approve: Approve) -> list[Saved]:
    """One by one, so that each is judged beside those that were turned on before it."""
    rules = Rules(pipeline)
    held = {saved.rule.id for saved in done.rules if saved.held}
    own = (r for r in rules.list() if r.origin == done.number and r.id not in held)
    drafts = [rule for rule in own if rule.state == "draft" and rule.verdict]
    voted = {
        t.rule.id: t for t in rules.test(*(r.id for r in drafts if not r.decides), approve=approve)
    }
    outcomes, new = [], {saved.rule.id for saved in done.rules if saved.changed}
    for draft in drafts:
        trial = voted.get(draft.id) or rules.test(draft.id)[0]
        if why := _objection(trial, pipeline.config.task):
            outcomes.append(Saved(rules.get(draft.id), draft.id in new, why, trial))
        else:
            outcomes += rules.save([replace(rules.get(draft.id), state="active")])
    return outcomes


def _objection(trial: Trial, task: Task) -> str | None:
    lost = [m.id for m in trial.moves if m.leaves_escalations]
    if attacks := [*trial.dismissed_attacks, *lost]:
        return f"it would dismiss attacks ({some_of(attacks)})"
    if trial.needs_votes:
        return "it has no condition, so only the committee's votes can show a benefit"
    if trial.breaks:
        return f"it breaks labelled cases ({some_of(trial.breaks)})"
    if trial.conflicts:
        return f"it contradicts rule {trial.conflicts[0]}"
    if trial.rule.decides and len(trial.agrees) < 2:
        return "fewer than two labelled cases match it"
    rule = trial.rule
    if rule.verdict == task.dismissal and is_temporary(rule.text) and not rule.expires:
        return "it holds only for a time, so give it a last day"
    whole_kind = rule.verdict == task.dismissal and " and " not in (rule.when or " and ")
    if whole_kind and len(trial.agrees) < _LABELS_FOR_ONE_TEST:
        return f"it would dismiss by one test alone, on fewer than {_LABELS_FOR_ONE_TEST} labels"
    return None if trial.benefit > 0 else "it shows no benefit"
