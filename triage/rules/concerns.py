"""The rules in force that need a lead's attention."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

import orjson
from sqlalchemy import Connection, String, cast, func, select

from memory.semantic import alike
from triage.domain.rule import Rule
from triage.domain.wording import counted
from triage.store import rows_of
from triage.store.decisions import MOMENT
from triage.store.tables import decisions, groups

SILENT_DAYS, EXPIRING_DAYS = 30, 14
_OVERRULED_TIMES, _SAME_WORDS = 2, 0.7
_DAY = 86_400


_MATCHING = cast(groups.c.rules, String)
# Without the subquery, SQLite would start from the cases, and read them all.
RULED_CASES = (
    select(_MATCHING)
    .join_from(decisions, groups, groups.c.key == decisions.c.group_key)
    .where(decisions.c.group_key.in_(select(groups.c.key).where(_MATCHING != "[]").correlate(None)))
    .group_by(_MATCHING)
)
"""The cases that some condition matches, grouped by the JSON array of those rules."""


@dataclass(frozen=True)
class Concern:
    code: Literal["silent", "overruled", "covered", "expiring"]
    why: str


def concerns(
    connection: Connection, rules: Mapping[int, Rule], overruled: Mapping[int, int]
) -> dict[int, list[Concern]]:
    in_force = {number: rule for number, rule in rules.items() if rule.in_force}
    if not in_force:
        return {}
    usage = _Usage(connection)
    return {n: list(usage.concerns(rule, in_force, overruled[n])) for n, rule in in_force.items()}


class _Usage:
    """Time is that of the cases, so a workspace that nobody feeds makes no rule look silent."""

    def __init__(self, connection: Connection) -> None:
        now = datetime.now(UTC).timestamp()
        query = RULED_CASES.add_columns(func.max(MOMENT))
        self._last: dict[int, float] = {}
        self._always_with: dict[int, set[int]] = defaultdict(set)
        for text, last in rows_of(connection, query):
            for number in (numbers := set(orjson.loads(text))):
                before = self._always_with[number] if number in self._last else numbers
                self._always_with[number] = before & numbers
                self._last[number] = max(self._last.get(number, last), last)
        past = select(func.max(decisions.c.moment)).where(decisions.c.moment <= now)
        added = select(decisions.c.added).order_by(decisions.c.case_pk.desc()).limit(1)
        self._newest: float = connection.scalar(past) or connection.scalar(added) or 0

    def concerns(self, rule: Rule, others: Mapping[int, Rule], overruled: int) -> Iterator[Concern]:
        last = self._last.get(rule.id)
        quiet = (self._newest - (last or rule.written_at.timestamp())) // _DAY
        if rule.when and quiet >= SILENT_DAYS:
            yield Concern("silent", f"It has matched no case of the last {quiet:,.0f} days.")
        if overruled >= _OVERRULED_TIMES:
            yield Concern("overruled", f"Analysts overruled it {counted(overruled, 'time')}.")
        if cover := next((other for other in others.values() if self._covers(other, rule)), None):
            yield Concern("covered", f"Rule {cover.id} covers all that it does.")
        if rule.expires and rule.expires < datetime.now(UTC) + timedelta(days=EXPIRING_DAYS):
            yield Concern("expiring", f"Its last day is {rule.last_day}.")

    def _covers(self, other: Rule, rule: Rule) -> bool:
        """Of two that cover each other, the newer is the one to drop."""
        if other is rule or (other.verdict, other.always_ask) != (rule.verdict, rule.always_ask):
            return False
        if not rule.decides:
            same = other.when == rule.when and other.id < rule.id
            return same and alike(other.text, rule.text) >= _SAME_WORDS
        mutual = rule.id in self._always_with[other.id]
        return other.id in self._always_with[rule.id] and (not mutual or other.id < rule.id)
