"""Takes an import back, but for what another import or a person also stands behind."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

from sqlalchemy import Connection, select

from triage.domain.errors import InputError
from triage.domain.rule import Rule
from triage.rules.imported import Imported
from triage.rules.saving import Saved
from triage.store import rows_of
from triage.store.changes import record_change
from triage.store.rules import all_versions, append
from triage.store.tables import (
    LABEL_STANDS,
    held_labels,
    imports,
    labels,
    repeated_labels,
    repeated_rules,
)


def undo_import(connection: Connection, number: int, analyst: str) -> Imported:
    repeated = select(repeated_labels.c.label_pk).where(repeated_labels.c.origin == number)
    theirs = select(*labels.c["pk", "case_pk"]).where(
        (labels.c.origin == number) | labels.c.pk.in_(repeated), LABEL_STANDS
    )
    before = set(rows_of(connection, theirs))
    standing = (imports.c.number == number) & imports.c.undone_by.is_(None)
    undone = {"undone_by": analyst, "undone_at": datetime.now(UTC)}
    if (
        not 0 < number < 2**31
        or not connection.execute(imports.update().where(standing), undone).rowcount
    ):
        raise InputError(f"There is no import {number} to undo.")
    connection.execute(held_labels.delete().where(held_labels.c.origin == number))
    withdrawn = before - set(rows_of(connection, theirs))
    record_change(connection, "withdrawals", {case_pk for _, case_pk in withdrawn})
    record_change(connection, "replays")
    rules = [
        Saved(append(connection, replace(rule, author=analyst)), True)
        for rule in list(_rules_without(connection, number))
    ]
    return Imported(number, len(withdrawn), len(before - withdrawn), rules=rules)


def _rules_without(connection: Connection, number: int) -> Iterator[Rule]:
    """Each rule that must change, as it should stand without the import."""
    standing = set(
        connection.scalars(select(imports.c.number).where(imports.c.undone_by.is_(None)))
    )
    holders: dict[tuple[int, int], set[int | None]] = defaultdict(set)
    histories: dict[int, list[Rule]] = defaultdict(list)
    for rule_id, version, origin in rows_of(connection, select(repeated_rules)):
        holders[rule_id, version].add(origin)
    for rule in all_versions(connection):
        histories[rule.id].append(rule)
        holders[rule.id, rule.version].add(rule.origin)

    def is_held(rule: Rule) -> bool:
        return not standing.isdisjoint(holders[rule.id, rule.version])

    for history in histories.values():
        if any(number in holders[rule.id, rule.version] for rule in history):
            yield from _without(history, is_held, number)


def _without(
    history: Sequence[Rule], is_held: Callable[[Rule], bool], number: int
) -> Iterator[Rule]:
    # Only activating an import's rule does not make it one's own.
    written = history[0].origin is None or any(
        new.origin is None and (new.meaning, new.expires) != (old.meaning, old.expires)
        for old, new in pairwise(history)
    )
    last = history[-1]
    if not written and not any(map(is_held, history)):
        if last.state != "retired":
            yield replace(last, state="retired", origin=number)
    elif last.origin and not is_held(last):
        yield next(rule for rule in reversed(history) if rule.origin is None or is_held(rule))
