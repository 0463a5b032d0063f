"""Gives each case its pattern, and then puts it in the group of its twins."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import orjson
from sqlalchemy import Connection, select

from memory.digest import digest
from memory.pattern import kind_name, masked_gist, masked_pattern, pattern_key, substance
from triage.cases.reading import Reader
from triage.cases.sources import sources_of
from triage.cases.verdict_fields import is_workflow_state
from triage.domain.case import Case
from triage.domain.config import Config
from triage.domain.fields import flatten, storable
from triage.domain.related import kinds_of
from triage.domain.rule import facts_of
from triage.pipeline.entities import entities
from triage.pipeline.related import Seen, pattern_facts, record_sightings, related_to
from triage.pipeline.rules_in_force import RulesInForce
from triage.pipeline.spot_checks import ticket_of
from triage.store import among, insert, rows_of, update_each, upsert
from triage.store.backlog import Step, mark_cases_by
from triage.store.cases import load_cases
from triage.store.tables import (
    ballots,
    cases,
    decisions,
    gists,
    groups,
    mentions,
    patterns,
    recalls,
)

_TITLE_CHARS = 200


def give_patterns(
    connection: Connection, config: Config, rules: RulesInForce, case_pks: list[int]
) -> set[str]:
    """Returns the patterns' keys."""
    loaded, paths = _load(connection, config, case_pks), sources_of(config.source).entity_paths
    masked = {
        pk: (case.title, substance(flatten(case.content, numbered=True)), substance(case.set_aside))
        for pk, case in loaded.items()
    }
    keys = {pk: pattern_key(*parts) for pk, parts in masked.items()}
    known = pattern_facts(connection, set(keys.values()))
    new: list[dict[str, Any]] = []
    unrecalled: list[dict[str, Any]] = []
    texts: dict[str, str] = {}
    for pk, key in keys.items():
        if key in known:
            continue
        pattern, (title, fields, aside) = masked_pattern(key, *masked[pk]), masked[pk]
        known[key] = Seen(0, pattern.kind, kind_name(title)[:_TITLE_CHARS], entities(fields, paths))
        text = storable(masked_gist(title, fields))
        texts[gist_key := digest(text)] = text
        withholds = not all(is_workflow_state(value) for _, value in aside)
        unrecalled.append({"pattern": key, "kind": pattern.kind, "withholds": withholds})
        new.append(
            {
                "key": key,
                "kind": pattern.kind,
                "command": pattern.command,
                "title": known[key].title,
                "gist_key": gist_key,
                "layout": pattern.layout,
                "set_aside": pattern.set_aside,
                "terms": pattern.packed_terms,
                "tokens": pattern.packed_tokens,
            }
        )
    insert(connection, patterns, new)
    insert(connection, recalls, unrecalled)
    named = [
        {"pattern": r["key"], "entity": name} for r in new for name in known[r["key"]].entities
    ]
    insert(connection, mentions, named)
    upsert(connection, gists, [{"key": key, "text": text} for key, text in texts.items()])
    seed = config.memory.seed
    given = {
        pk: {"pattern": key, "ticket": ticket_of(loaded[pk].ref, seed)} for pk, key in keys.items()
    }
    update_each(connection, decisions, given)
    query = select(*decisions.c["case_pk", "moment"]).where(among(decisions.c.case_pk, case_pks))
    seen = [
        Seen(moment, *known[keys[pk]][1:])
        for pk, moment in rows_of(connection, query.order_by(decisions.c.case_pk))
        if moment is not None
    ]
    record_sightings(connection, seen, config.memory.window, rules.use_related)
    return set(keys.values())


def _load(connection: Connection, config: Config, case_pks: list[int]) -> dict[int, Case]:
    """A case stored without its set-aside fields has them in its original."""
    loaded = load_cases(connection, case_pks)
    unread = select(*cases.c["pk", "original"]).where(cases.c.set_aside.is_(None))
    if rows := rows_of(connection, unread.where(among(cases.c.pk, case_pks))):
        reader = Reader(config)
        for pk, original in rows:
            found = reader.set_aside(orjson.loads(original), loaded[pk].content)
            loaded[pk] = replace(loaded[pk], set_aside=found)
    return loaded


def regroup(
    connection: Connection, config: Config, rules: RulesInForce, case_pks: Sequence[int]
) -> None:
    query = select(*decisions.c["case_pk", "pattern", "moment", "group_key"])
    rows = rows_of(connection, query.where(among(decisions.c.case_pk, case_pks)))
    related = related_to(connection, rows, config.memory.window)
    in_full = related_to(connection, rows if rules.use_related else [], config.memory.window, True)
    loaded = load_cases(connection, list(case_pks)) if rules.book.conditional else {}
    joined: dict[str, dict[str, Any]] = {}
    moved: dict[int, tuple[str | None, str]] = {}
    for pk, pattern, _, old_key in rows:
        titles, alerts = (alert.title for alert in in_full[pk]), related[pk]
        matching = rules.book.matching(facts_of(loaded[pk], titles)) if loaded else []
        links = (alert.kind + alert.when + alert.entity for alert in alerts)
        key = digest(pattern, *links, *map(str, matching))
        if key != old_key:
            joined[key] = {"key": key, "pattern": pattern, "related": alerts, "rules": matching}
            moved[pk] = (old_key, key)
    upsert(connection, groups, list(joined.values()))
    voted = rows_of(
        connection,
        select(*ballots.c["pk", "case_pk", "related"], groups.c.related.label("until_now"))
        .join(decisions, decisions.c.case_pk == ballots.c.case_pk)
        .outerjoin(groups, groups.c.key == decisions.c.group_key)
        .where(among(ballots.c.case_pk, moved)),
    )
    seen = [ballot for ballot in voted if ballot.related is None and ballot.until_now is not None]
    update_each(connection, ballots, {b.pk: {"related": kinds_of(b.until_now)} for b in seen})
    update_each(connection, decisions, {pk: {"group_key": key} for pk, (_, key) in moved.items()})
    # A case takes its votes along, which changes the evidence of the groups it leaves and joins.
    touched = {key for ballot in voted for key in moved[ballot.case_pk] if key}
    mark_cases_by(connection, Step.DECIDE, "group_key", touched)
