"""Stored rules. Each change is a new version, and old versions are kept."""

from dataclasses import fields, replace
from datetime import UTC, datetime

from sqlalchemy import Connection, func, select

from memory.digest import digest
from triage.domain.errors import InputError
from triage.domain.rule import Rule
from triage.store import Row
from triage.store.changes import record_change
from triage.store.tables import list_versions, rule_versions


def _rule(row: Row) -> Rule:
    return Rule(**{column.name: getattr(row, column.name) for column in fields(Rule)})


def all_versions(connection: Connection) -> list[Rule]:
    return list(
        map(_rule, connection.execute(select(rule_versions).order_by(*rule_versions.primary_key)))
    )


def current_rules(connection: Connection) -> dict[int, Rule]:
    return {rule.id: rule for rule in all_versions(connection)}


def find_rule(connection: Connection, number: int) -> Rule:
    if number not in (rules := current_rules(connection)):
        raise InputError(f"There is no rule {number}.")
    return rules[number]


def append(connection: Connection, rule: Rule) -> Rule:
    """Store the next version of a rule, or with id 0 the first of a new one."""
    number = rule.id or (connection.scalar(select(func.max(rule_versions.c.id))) or 0) + 1
    newest = connection.scalar(
        select(func.max(rule_versions.c.version)).where(rule_versions.c.id == number)
    )
    key = rule.key or digest(rule.meaning, str(number))[:10]
    rule = replace(
        rule,
        id=number,
        version=(newest or 0) + 1,
        key=key,
        cases=list(rule.cases),
        written_at=datetime.now(UTC),
    )
    connection.execute(rule_versions.insert(), vars(rule))
    record_change(connection, "rules", [number])
    if rule.in_force and rule.expires:
        record_change(connection, "rules", [number], due=rule.expires.timestamp())
    return rule


def count_versions(connection: Connection) -> int:
    """Of rules and of the lists that they use. It rises with any change to either."""
    counts = (select(func.count()).select_from(table) for table in (rule_versions, list_versions))
    return sum(connection.scalar(query) or 0 for query in counts)


def times_written(connection: Connection) -> list[float]:
    return sorted(
        time.timestamp() for time in connection.scalars(select(rule_versions.c.written_at))
    )
