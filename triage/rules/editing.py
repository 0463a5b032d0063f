"""What a new version of a rule must not be: stale, past its last day, or at odds with itself."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection

from memory.conditions import lists_in
from triage.domain.errors import InputError
from triage.domain.rule import Rule
from triage.domain.rule_wording import conclusion, leanings
from triage.domain.task import Task
from triage.store.lists import current_lists


def edited(old: Rule, **changes: Any) -> Rule:
    """An override was given for one wording and state, and passes to no other."""
    new = replace(old, origin=None, **changes)
    if "override" not in changes and (new.meaning != old.meaning or new.state != old.state):
        new = replace(new, override=None)
    return replace(new, worded_by=None) if new.text != old.text else new


def check_edit(connection: Connection, task: Task, rule: Rule, old: Rule | None) -> None:
    """A `version` says which one the edit started from; 0 is any."""
    if old and rule.version not in (0, old.version):
        raise InputError(
            f"Rule {old.id} has been changed since you opened it: {old.author} wrote version "
            f"{old.version}, which is {old.standing}. Open it again."
        )
    if rule.state == "retired":
        return
    # An exported rule, which has a key, may arrive in another workspace as it is.
    as_it_was = (old.expires, old.state) == (rule.expires, rule.state) if old else bool(rule.key)
    if rule.expires and rule.expires <= datetime.now(UTC) and not as_it_was:
        raise InputError(f"Its last day, {rule.last_day}, has passed. Give a later one, or none.")
    if not old or (old.text, old.verdict) != (rule.text, rule.verdict):
        said = (leanings if old and old.text == rule.text else conclusion)(rule.text, task)
        if said and rule.verdict and rule.verdict not in said:
            raise InputError(
                f"Its text says {' or '.join(sorted(said))}, but its verdict is {rule.verdict}. "
                "Models read the text, so change it too."
            )
    if rule.lists and (rule.state == "active" or not old or old.when != rule.when):
        _check_lists(connection, rule)


def _check_lists(connection: Connection, rule: Rule) -> None:
    known = current_lists(connection, rule.lists)
    for name, column in lists_in(rule.when or ""):
        if name not in known:
            raise InputError(
                f"There is no list @{name}. Import one under that name, or put the word in quotes."
            )
        if column and known[name].column(column) is None:
            headings = ", ".join(known[name].columns)
            raise InputError(f"The list @{name} has no column {column!r}, only {headings}.")
