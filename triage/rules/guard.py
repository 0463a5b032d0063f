"""Which labelled attacks a rule that acts only through the prompt may dismiss.

Only votes can show it. Until they have, its condition and its words stand in for them.
"""

import re
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, select

from memory.lists import NamedList
from memory.pattern import Pattern
from triage.domain.config import Config
from triage.domain.rule import Rule
from triage.domain.rule_wording import has_exception, leanings, subject
from triage.pipeline.precedents import PATTERN_COLUMNS, pattern_from
from triage.pipeline.rules_in_force import scan, telling_words
from triage.store import among, rows_of, upsert
from triage.store.cases import find_cases
from triage.store.labels import newest_label
from triage.store.tables import cases, decisions, mentions, patterns, rule_tests

_LABELLED = decisions.c.label_pk > 0


def remember_dismissals(connection: Connection, rule: Rule, case_ids: list[str]) -> None:
    """Keep what a test with models found, so that activation needs no second one."""
    tested = {"meaning": rule.meaning, "dismissed": case_ids, "label_pk": newest_label(connection)}
    upsert(connection, rule_tests, [tested], ["dismissed", "label_pk"])


def endangered(
    connection: Connection, config: Config, rule: Rule, earlier: Sequence[Rule]
) -> list[str]:
    """What held back its `earlier` versions holds back a new wording too, until that is tested."""
    query = select(rule_tests).where(
        among(rule_tests.c.meaning, [version.meaning for version in (rule, *earlier)])
    )
    tests = {row.meaning: row for row in rows_of(connection, query)}
    if own := tests.get(rule.meaning):
        # The test knew nothing of the attacks that were labelled after it.
        pks = _suspected(connection, config, rule, own.label_pk)
        return sorted({*own.dismissed, *attacks_among(connection, config, pks)})
    if rule.verdict not in (None, config.task.dismissal):
        return []
    versions = {version.meaning: version for version in (*earlier, rule)}
    pks = [
        pk
        for meaning, version in versions.items()
        if meaning not in tests
        for pk in _suspected(connection, config, version, 0)
    ]
    tested = {case_id for test in tests.values() for case_id in test.dismissed}
    return sorted({*tested, *attacks_among(connection, config, pks)})


def attacks_among(connection: Connection, config: Config, case_pks: Sequence[int]) -> list[str]:
    query = select(cases.c.id).join(decisions).where(among(cases.c.pk, case_pks))
    return list(connection.scalars(query.where(decisions.c.labelled_as != config.task.dismissal)))


def _suspected(connection: Connection, config: Config, rule: Rule, after: int) -> list[int]:
    """Cases, among which are the attacks that it plainly covers and that have a label `after`."""
    task, newer = config.task, decisions.c.label_pk > after
    if rule.when:
        # Words that take no side may still talk a model out of an attack.
        unclear = not (rule.verdict or rule.always_ask or leanings(rule.text, task))
        return scan(connection, rule, config, newer) if unclear or rule.dismisses(task) else []
    if not rule.dismisses(task):
        return []
    named = find_cases(connection, list(rule.cases) if rule.verdict and not after else [])
    found = [pk for pk in named.values() if isinstance(pk, int)]
    # An exception may be just what sets the attacks apart, and only a model can read it.
    if has_exception(rule.text):
        return found
    found += _in_networks(connection, rule.text, newer)
    words = telling_words(subject(rule.text, task))
    query = select(*PATTERN_COLUMNS, *decisions.c["case_pk", "labelled_as", "label_pk"])
    query = query.join(decisions, decisions.c.pattern == patterns.c.key).where(_LABELLED)
    rows = rows_of(connection, query)
    shared = [_shared(words, pattern_from(row)) for row in rows]
    harmless = set().union(
        *(s for s, row in zip(shared, rows, strict=True) if row.labelled_as == task.dismissal)
    )
    return found + [
        row.case_pk
        for row, common in zip(rows, shared, strict=True)
        if row.label_pk > after and (2 * len(common) >= len(words) or common - harmless)
    ]


def _shared(words: Sequence[set[int]], pattern: Pattern) -> set[int]:
    """The places of those words that the pattern has."""
    own = set((pattern.term_array & 0xFFFFFFFF).tolist())
    return {place for place, forms in enumerate(words) if not forms.isdisjoint(own)}


def _in_networks(connection: Connection, text: str, which: ColumnElement[bool]) -> list[int]:
    """The cases that name an address in a network that the text names."""
    networks = NamedList(["ip"], [[network] for network in re.findall(r"[\d.]{7,15}/\d\d?", text)])
    query = select(decisions.c.case_pk, mentions.c.entity).where(which)
    query = query.join(mentions, mentions.c.pattern == decisions.c.pattern)
    rows = rows_of(connection, query) if networks.rows else ()
    return [pk for pk, entity in rows if networks.find(entity.partition(" ")[2], (0,))]
