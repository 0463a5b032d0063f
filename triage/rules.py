"""Stores analysts' policy rules. Each change is a new version, and old versions are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, func, select

from memory import semantic
from triage.cases.fields import storable
from triage.config import MemoryConfig
from triage.errors import InputError
from triage.store.tables import rule_versions

MAX_RULE_CHARS = 4000


@dataclass(frozen=True)
class Rule:
    id: int
    version: int
    text: str
    state: str
    author: str
    written_at: datetime


def all_versions(connection: Connection) -> list[Rule]:
    rows = connection.execute(select(rule_versions).order_by(*rule_versions.primary_key))
    return [Rule(r.rule, r.version, r.text, r.state, r.author, r.written_at) for r in rows]


def list_rules(connection: Connection) -> list[Rule]:
    return list({rule.id: rule for rule in all_versions(connection)}.values())


def check_text(text: str) -> str:
    text = storable(text).strip()
    if not 0 < len(text) <= MAX_RULE_CHARS:
        raise InputError(f"A rule needs a text of 1 to {MAX_RULE_CHARS} characters.")
    return text


def add_rule(connection: Connection, text: str, author: str, case_pks: Sequence[int] = ()) -> Rule:
    """Add an active rule, or return the active one that already says this."""
    text = check_text(text)
    for rule in list_rules(connection):
        if rule.state == "active" and rule.text.casefold().split() == text.casefold().split():
            return rule
    number = (connection.scalar(select(func.max(rule_versions.c.rule))) or 0) + 1
    rule = Rule(number, 1, text, "active", storable(author), datetime.now(UTC))
    _append(connection, rule, case_pks)
    return rule


def retire_rule(connection: Connection, number: int, author: str) -> Rule:
    rule = next((rule for rule in list_rules(connection) if rule.id == number), None)
    if rule is None:
        raise InputError(f"There is no rule {number}. `triage rules list` shows them all.")
    if rule.state != "retired":
        rule = Rule(
            number, rule.version + 1, rule.text, "retired", storable(author), datetime.now(UTC)
        )
        _append(connection, rule, ())
    return rule


def _append(connection: Connection, rule: Rule, case_pks: Sequence[int]) -> None:
    values = {name: value for name, value in vars(rule).items() if name != "id"}
    connection.execute(rule_versions.insert(), {"rule": rule.id, "cases": list(case_pks), **values})


def rule_book(connection: Connection, config: MemoryConfig) -> semantic.RuleBook:
    active = [rule for rule in list_rules(connection) if rule.state == "active"]
    return semantic.RuleBook(
        [semantic.Rule(r.id, r.version, r.text) for r in active], config.rule_tokens
    )
