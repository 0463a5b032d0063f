"""The rules as deciding needs them: which are in force, since when, and which cases they match."""

import re
import zlib
from bisect import bisect_right
from collections.abc import Collection
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import filterfalse

from sqlalchemy import ColumnElement, Connection, or_, select

from memory.conditions import needles, parse
from triage.domain.config import Config
from triage.domain.rule import Rule, book_of, facts_of
from triage.pipeline.related import related_to
from triage.store import chunks
from triage.store.cases import load_cases, mentions_word
from triage.store.lists import current_lists, times_listed
from triage.store.rules import all_versions, count_versions
from triage.store.tables import cases, decisions

# Words that say nothing of which cases a rule is about.
_FILLER = re.compile(
    "the|and|for|any|all|are|was|has|not|but|our|its|from|with|that|this|when|then|than|have|been"
    "|into|only|also|such|must|should|always|never|every|alerts?|cases?|treat"
    "|these|those|they|them|everything|anything|here|like|just|about|can|will|may|mark|rule"
)


class RulesInForce:
    def __init__(self, connection: Connection, config: Config) -> None:
        versions = sorted(all_versions(connection), key=lambda rule: rule.written_at)
        self._count, self._dismissal = len(versions), config.task.dismissal
        self._written = [rule.written_at.timestamp() for rule in versions]
        self.since: dict[int, Rule] = {}
        """The version with which each came to say what it does. Later ones only link more cases."""
        self._prompt_changes = times_listed(connection)
        self._count += len(self._prompt_changes)
        self._overridden: dict[int, float] = {}
        newest: dict[int, Rule] = {}
        for rule in sorted(versions, key=lambda rule: (rule.id, rule.version)):
            old, newest[rule.id] = newest.get(rule.id), rule
            if old is None or _says_anew(old, rule):
                self.since[rule.id] = rule
                if any(r and r.state == "active" and not r.when for r in (old, rule)):
                    self._prompt_changes.append(rule.written_at.timestamp())
            if old is None or (old.meaning, old.override) != (rule.meaning, rule.override):
                self._overridden[rule.id] = rule.written_at.timestamp()
        self.ever_general = {r.id for r in versions if r.state == "active" and not r.when}
        active = [rule for rule in newest.values() if rule.state == "active"]
        self._prompt_changes += [r.expires.timestamp() for r in active if r.expires and not r.when]
        self._prompt_changes.sort()
        self.rules = {rule.id: rule for rule in active if rule.in_force}
        named = {name for rule in self.rules.values() for name in rule.lists}
        self.book = book_of(self.rules.values(), config, current_lists(connection, named))
        self.use_related = any(_uses_related(rule.when) for rule in self.rules.values())
        self._expiry = min((r.expires for r in self.rules.values() if r.expires), default=None)

    def are_current(self, connection: Connection) -> bool:
        expired = self._expiry and self._expiry <= datetime.now(UTC)
        return count_versions(connection) == self._count and not expired

    def written_by(self, moment: float) -> int:
        """How many versions there were at that moment."""
        return bisect_right(self._written, moment)

    def began(self, number: int) -> float:
        return self.since[number].written_at.timestamp()

    def overrides(self, matching: Collection[int], escalated_at: float) -> bool:
        """Whoever gave an override can have weighed only the attacks that were known by then."""
        return any(
            rule.override and rule.verdict == self._dismissal and escalated_at < self._overridden[n]
            for n in matching
            if (rule := self.rules.get(n))
        )

    def prompt_changed(self, start: float, end: float, matching: Collection[int]) -> bool:
        times = self._prompt_changes
        return bisect_right(times, start) < bisect_right(times, end) or any(
            start < self.began(number) <= end for number in matching if number in self.rules
        )

    @cached_property
    def _warning(self) -> list[Rule]:
        """Those that act only through the prompt, and may speak against a dismissal."""
        return [
            rule
            for rule in self.rules.values()
            if rule.verdict != self._dismissal and not rule.decides
        ]

    def newer_than(self, versions_seen: int, matching: Collection[int]) -> list[Rule]:
        return [
            rule
            for rule in self._warning
            if self.written_by(self.began(rule.id)) > versions_seen
            and (not rule.when or rule.id in matching)
        ]


def _says_anew(old: Rule, new: Rule) -> bool:
    """Also by being renewed after it had expired, as nothing in between has seen it."""
    renewed = bool(old.expires and old.expires <= new.written_at and old.expires != new.expires)
    return renewed or (old.meaning, old.state) != (new.meaning, new.state)


@lru_cache(maxsize=1 << 12)
def telling_words(text: str) -> list[set[int]]:
    """Each in the singular and the plural, hashed as a pattern's words are."""
    words = filterfalse(_FILLER.fullmatch, re.findall(r"\d+(?:\.\d+){3}|[^\W_]{3,}", text.lower()))
    stems = dict.fromkeys(word.removesuffix("s") for word in words)
    return [{zlib.crc32(form.encode()) for form in (stem, f"{stem}s")} for stem in stems]


def _uses_related(condition: str | None) -> bool:
    return "related" in (condition or "").lower()


def scan(
    connection: Connection, rule: Rule, config: Config, *which: ColumnElement[bool]
) -> list[int]:
    """The grouped cases that meet a rule's condition, among those that `which` selects."""
    if not (condition := rule.when):
        return []
    test = parse(condition, rule.every(config.task), current_lists(connection, rule.lists))
    window, found = config.memory.window, []
    query = select(*decisions.c["case_pk", "pattern", "moment"]).where(
        decisions.c.group_key.is_not(None), *which
    )
    if not _uses_related(condition) and (hint := _hint(connection, needles(condition))) is not None:
        query = query.join(cases).where(hint)
    for rows in chunks(connection.execute(query).all()):
        loaded = load_cases(connection, [row.case_pk for row in rows])
        related = related_to(connection, rows if _uses_related(condition) else [], window, True)
        found += [
            pk
            for pk, case in loaded.items()
            if test(facts_of(case, (alert.title for alert in related[pk])))
        ]
    return sorted(found)


def _hint(connection: Connection, wanted: Collection[str]) -> ColumnElement[bool] | None:
    """The database looks for words far quicker than fields can be read."""
    if "" in wanted or len(wanted) > 50:
        return None
    # Between two words may stand a no-break space.
    words = {max(needle.split(), key=len, default="") for needle in wanted}
    return or_(*(mentions_word(connection, word) for word in words))
