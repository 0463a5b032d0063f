"""`Workspace.rules`: everything that can be done with rules."""

import builtins
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from triage.domain.errors import InputError
from triage.domain.people import acting
from triage.domain.rule import Rule, book_of
from triage.pipeline.decide import watching
from triage.pipeline.learn import learn
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.preview import name_moves, preview
from triage.rules.editing import edited
from triage.rules.record import RuleRecord, records
from triage.rules.revoting import Approve, revote
from triage.rules.saving import Saved, save_rules
from triage.rules.trial import Trial, check_rule
from triage.store.rules import all_versions, current_rules, find_rule
lazy from triage.rules.files import read_rules, to_yaml
lazy from triage.rules.proposing import Proposal, propose


class Rules:
    """A change re-decides the cases that it bears on, and calls no model."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def add(
        self,
        text: str,
        *,
        verdict: str | None = None,
        when: str | None = None,
        expires: datetime | None = None,
        draft: bool = False,
        override: str | None = None,
        always_ask: bool = False,
        author: str | None = None,
    ) -> Saved:
        rule = Rule(
            text,
            verdict,
            when,
            expires,
            "draft" if draft else "active",
            acting(author),
            (),
            override,
            always_ask=always_ask,
        )
        return self.save([rule])[0]

    def edit(self, id: int, *, author: str | None = None, **changes: Any) -> Saved:
        """Change `text`, `verdict`, `when`, `expires`, `always_ask` or `state`.

        Give any `override` anew. With `version`, it is refused if the rule has changed since.
        """
        return self.save([edited(self.get(id), author=acting(author), **changes)])[0]

    def activate(
        self, id: int, *, override: str | None = None, author: str | None = None, version: int = 0
    ) -> Saved:
        changes = {"override": override} if override else {}
        return self.edit(id, author=author, state="active", version=version, **changes)

    def retire(self, id: int, *, author: str | None = None, version: int = 0) -> Saved:
        return self.edit(id, author=author, state="retired", version=version)

    def save(self, rules: Sequence[Rule], cautious: bool = False) -> builtins.list[Saved]:
        pipeline = self._pipeline
        learn(pipeline)
        with watching() as moved:
            with pipeline.changing() as connection:
                saved = save_rules(pipeline, connection, rules, cautious)
            learn(pipeline)
        moves = name_moves(pipeline, moved)
        saved[-1:] = [replace(last, moves=moves) for last in saved[-1:]]
        if len(saved) == 1 and saved[0].trial:
            saved[0].trial.take(moves)
        return saved

    def test(
        self, *rules: int | Rule, approve: Approve | None = None, embedded: bool = False
    ) -> builtins.list[Trial]:
        """What activating each would do, or for a `Rule` whose state is retired, retiring it.

        Rules that act only through the prompt are voted on, if `approve` accepts the cost.
        """
        pipeline = self._pipeline
        given = (edited(self.get(r), state="active") if isinstance(r, int) else r for r in rules)
        wanted = [rule.checked(pipeline.config.task) for rule in given]
        trials = []
        for rule in wanted:
            found = preview(pipeline, partial(self._try, rule), teaches=False)
            found.result.take(found.moves)
            trials.append(found.result)
        by_prompt = [trial for trial in trials if trial.needs_votes]
        if by_prompt and approve and (embedded or pipeline.config.committee):
            revote(pipeline, pipeline.runner(embedded), by_prompt, approve)
        return trials

    def _try(self, rule: Rule) -> Trial:
        """Save it as it would be saved, and with an override if it needs one."""
        pipeline = self._pipeline
        wanted = replace(rule, state="active") if rule.state == "draft" else rule
        with pipeline.changing() as connection:
            (saved,) = save_rules(pipeline, connection, [wanted])
            if saved.held:
                insisting = replace(wanted, id=saved.rule.id, version=0, override="insisted on")
                save_rules(pipeline, connection, [replace(insisting, key=saved.rule.key)])
            if rule.state == "retired":
                return Trial(rule)
            known = current_rules(connection).values()
            trial = saved.trial or check_rule(connection, pipeline.config, saved.rule, known)
        return replace(trial, rule=rule)

    def propose(self, limit: int = 10) -> builtins.list[Proposal]:
        """Rules that the labels suggest, the most useful first. Nothing is stored."""
        self._pipeline.finish_backlog()
        with self._pipeline.database.reading() as connection:
            return propose(connection, self._pipeline.config, limit)

    def get(self, id: int) -> Rule:
        with self._pipeline.database.reading() as connection:
            return find_rule(connection, id)

    def list(self) -> builtins.list[RuleRecord]:
        with self._pipeline.reading() as connection:
            return records(connection)

    def history(self, id: int) -> builtins.list[Rule]:
        with self._pipeline.database.reading() as connection:
            return [rule for rule in all_versions(connection) if rule.id == id] or [
                find_rule(connection, id)
            ]

    def all_fit_a_prompt(self) -> bool:
        return book_of(self._current(), self._pipeline.config).all_fit

    def export(self) -> str:
        return to_yaml(self._current())

    def import_file(
        self, path: str | Path, *, draft: bool = False, author: str | None = None
    ) -> builtins.list[Saved]:
        """Add the file's new rules, and change those whose key is known. Others are left alone."""
        known = {rule.key: rule for rule in self._current()}
        retired = {rule.meaning: rule for rule in known.values() if rule.state == "retired"}
        wanted = []
        for rule in read_rules(Path(path), self._pipeline.config.task, acting(author)):
            if old := known.get(rule.key):
                _check_fresh(path, rule, self.history(old.id), acting(author))
                # An override was given for one wording, and does not pass to another by itself.
                inherited = rule.override == old.override and rule.meaning != old.meaning
                rule = replace(rule, id=old.id, override=None if inherited else rule.override)
            elif rule.meaning in retired and not rule.key:
                rule = retired[rule.meaning]
            elif draft and rule.state == "active":
                rule = replace(rule, state="draft")
            wanted.append(rule)
        return self.save(wanted)

    def _current(self) -> builtins.list[Rule]:
        with self._pipeline.database.reading() as connection:
            return [*current_rules(connection).values()]


def _check_fresh(path: str | Path, rule: Rule, history: Sequence[Rule], importer: str) -> None:
    """A file that still has an earlier version must not undo what a colleague did since."""
    *earlier, now = ((one.meaning, one.state, one.expires) for one in history)
    given, last = (rule.meaning, rule.state, rule.expires), history[-1]
    if given != now and given in earlier and last.author not in (importer, rule.author):
        raise InputError(
            f"{path} has an earlier version of rule {last.id}, which {last.author} has since "
            "changed. Export the rules again, and make your changes there."
        )
