"""Rules that several workspaces take from one file, each after a trial on its own cases."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from memory.digest import digest
from triage.domain.decision import Move
from triage.domain.errors import InputError
from triage.domain.rule import Rule
from triage.domain.wording import some_of
from triage.pipeline.pipeline import Pipeline
from triage.rules.api import Rules
from triage.rules.editing import edited
from triage.rules.files import read_rules
from triage.store.rules import current_rules
from triage.store.service_state import load_value, store_value

AUTHOR = "base rules"


@dataclass(frozen=True)
class BaseChange:
    what: Literal["add", "change", "retire"]
    rule: Rule
    moves: list[Move]
    held: str | None = None
    """Why it was not made. A lead can still make it, by hand or with an override."""


def sync_base_rules(
    pipeline: Pipeline,
    path: Path,
    dry_run: bool = False,
    override: str | None = None,
    author: str | None = None,
) -> list[BaseChange]:
    """Only what has changed in the file is acted on, so a lead's own edit stands until then."""
    with pipeline.database.reading() as connection:
        taken: dict[str, Any] = load_value(connection, "base rules").get("taken", {})
    sync = _Sync(pipeline, taken, dry_run, override, author or AUTHOR)
    try:
        # An override was given for one workspace's labels, and does not travel in the file.
        listed = [replace(r, override=None) for r in read_rules(path, pipeline.config.task, "")]
    except InputError as error:
        sync.store([f"The base rules stay as they were: {error}"])
        raise
    wanted = {
        rule.key or f"base-{rule.meaning}": rule for rule in listed if rule.state != "retired"
    }
    # What comes goes first, so that a reworded rule leaves no gap.
    changes = [sync.take(key, rule) for key, rule in wanted.items()]
    changes += [sync.drop(key) for key in [*taken] if key not in wanted]
    found = [change for change in changes if change]
    sync.store([_problem(change) for change in found if change.held])
    return found


def _problem(change: BaseChange) -> str:
    which = f"rule {change.rule.id}" if change.rule.id else repr(change.rule.text[:60])
    return (
        f"The base rules would {change.what} {which}, but {change.held}. See `triage base-rules`."
    )


@dataclass
class _Sync:
    pipeline: Pipeline
    taken: dict[str, Any]
    """By key: the rule's `id`, what the file `said`, and whether it was `local` before that."""
    dry_run: bool
    override: str | None
    author: str

    def take(self, key: str, rule: Rule) -> BaseChange | None:
        said, before = digest(rule.meaning, rule.state, rule.last_day), self.taken.get(key, {})
        if said == before.get("said"):
            return None
        rules = self._current()
        old = rules.get(before.get("id", 0)) or next(
            (r for r in rules.values() if r.key == key), None
        )
        twin = next((r for r in rules.values() if r.meaning == rule.meaning and r.in_force), None)
        if twin and not before:
            # The workspace has it already. If it is its own, it stays when the file drops it.
            came = [entry["local"] for entry in self.taken.values() if entry["id"] == twin.id]
            local = came[0] if came else twin.key != key
            self.taken[key] = {"id": twin.id, "said": said, "local": local}
            return None
        if before.get("local"):
            old = None
        new = replace(rule, id=old.id if old else 0, key=old.key if old else key)
        change = self._make("change" if old and old.state != "retired" else "add", new)
        if not change.held:
            self.taken[key] = {"id": change.rule.id, "said": said, "local": False}
        return change

    def drop(self, key: str) -> BaseChange | None:
        entry = self.taken.pop(key)
        old = self._current().get(entry["id"])
        still_listed = any(other["id"] == entry["id"] for other in self.taken.values())
        if entry["local"] or still_listed or old is None or old.state == "retired":
            return None
        change = self._make("retire", edited(old, state="retired"))
        if change.held:
            self.taken[key] = entry
        return change

    def _make(self, what: Literal["add", "change", "retire"], rule: Rule) -> BaseChange:
        rules, task = Rules(self.pipeline), self.pipeline.config.task
        rule = replace(rule, author=self.author)
        try:
            # A trial would activate a draft. What it does in place of an active rule is to retire.
            tried = replace(rule, state="retired") if rule.state == "draft" else rule
            (trial,) = rules.test(tried)
            risked = [
                move.id
                for move in trial.moves
                if move.leaves_escalations
                or (tried.state == "retired" and move.dismisses_attack(task.dismissal))
            ]
            if risked := list(dict.fromkeys([*trial.dismissed_attacks, *risked])):
                if not self.override:
                    held = f"that would dismiss attacks ({some_of(risked)})"
                    return BaseChange(what, rule, trial.moves, held)
                rule = replace(rule, override=self.override)
            if self.dry_run:
                return BaseChange(what, rule, trial.moves)
            (saved,) = rules.save([rule])
        except InputError as error:
            return BaseChange(what, rule, [], f"it does not fit here: {str(error).rstrip('.')}")
        return BaseChange(what, saved.rule, [*saved.moves], saved.held)

    def _current(self) -> dict[int, Rule]:
        with self.pipeline.database.reading() as connection:
            return current_rules(connection)

    def store(self, problems: list[str]) -> None:
        value = {"taken": self.taken, "problems": problems}
        with self.pipeline.database.reading() as connection:
            same = load_value(connection, "base rules") == value
        if not same and not self.dry_run:
            with self.pipeline.database.writing() as connection:
                store_value(connection, "base rules", value)
