"""Files each case under its pattern, and then in the group of its twins."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select

from memory.noise import mask
from memory.pattern import digest, gist, pattern_key, pattern_of, substance
from memory.semantic import RuleBook
from triage.cases.case import load_cases
from triage.cases.fields import storable
from triage.deciding.entities import entities
from triage.deciding.related import Related, Seen, find_related, record_sightings
from triage.rules.versions import facts_of
from triage.store import chunks, update_each, upsert
from triage.store.tables import ballots, decisions, groups, mentions, patterns, sightings


def file_patterns(connection: Connection, case_pks: list[int], window: float) -> set[str]:
    """Give these cases their patterns, and return the patterns' keys."""
    cases = load_cases(connection, case_pks)
    fields = {pk: case.fields for pk, case in cases.items()}
    keys = {pk: pattern_key(case.title, substance(fields[pk])) for pk, case in cases.items()}
    known = _pattern_facts(connection, set(keys.values()))
    pattern_rows, mention_rows = [], []
    for pk, key in keys.items():
        if key in known:
            continue
        title = cases[pk].title
        pattern = pattern_of(title, fields[pk])
        known[key] = Seen(0, pattern.kind, mask("", title)[:200], entities(fields[pk]))
        pattern_rows.append(
            {
                "key": key,
                "kind": pattern.kind,
                "command": pattern.command,
                "title": known[key].title,
                "gist": storable(gist(title, fields[pk])),
                "terms": pattern.packed_terms,
            }
        )
        mention_rows += [{"pattern": key, "entity": entity} for entity in known[key].entities]
    upsert(connection, patterns, pattern_rows)
    upsert(connection, mentions, mention_rows)
    update_each(connection, decisions, {pk: {"pattern": key} for pk, key in keys.items()})
    timed = [(case.time, known[keys[pk]]) for pk, case in cases.items() if case.time]
    seen = [facts._replace(moment=time.timestamp()) for time, facts in timed]
    record_sightings(connection, seen, window)
    return set(keys.values())


def _pattern_facts(connection: Connection, keys: set[str]) -> dict[str, Seen]:
    names = defaultdict(list)
    for pattern, entity in connection.execute(
        select(mentions).where(mentions.c.pattern.in_(keys))
    ).all():
        names[pattern].append(entity)
    query = select(patterns.c.key, patterns.c.kind, patterns.c.title).where(
        patterns.c.key.in_(keys)
    )
    return {key: Seen(0, kind, title, names[key]) for key, kind, title in connection.execute(query)}


def regroup(connection: Connection, book: RuleBook, window: float, limit: int) -> int:
    """Put up to `limit` loose cases in their groups, and return how many there were."""
    rows = connection.execute(
        select(*decisions.c["case_pk", "pattern", "moment", "group_key"])
        .where(decisions.c.loose, decisions.c.pattern.is_not(None))
        .limit(limit)
    ).all()
    if not rows:
        return 0
    facts = _pattern_facts(connection, {row.pattern for row in rows})
    timed = [row for row in rows if row.moment is not None]
    seen = [facts[row.pattern]._replace(moment=row.moment) for row in timed]
    found = find_related(connection, seen, window)
    related = {row.case_pk: alerts for row, alerts in zip(timed, found, strict=True)}
    cases = load_cases(connection, [row.case_pk for row in rows]) if book.conditional else {}
    group_rows, changes, moved = {}, {}, {}
    for row in rows:
        alerts, case = related.get(row.case_pk, []), cases.get(row.case_pk)
        rules = book.matching(facts_of(case, (alert.title for alert in alerts))) if case else []
        group = _group(row.pattern, alerts, rules)
        changes[row.case_pk] = {"loose": False}
        if group["key"] != row.group_key:
            group_rows[group["key"]] = group
            changes[row.case_pk] |= {"group_key": group["key"], "stale": True}
            moved[row.case_pk] = (row.group_key, group["key"])
    upsert(connection, groups, list(group_rows.values()))
    update_each(connection, decisions, changes)
    # A case takes its votes along, which changes the evidence of the groups it leaves and joins.
    voted = connection.scalars(select(ballots.c.case_pk).where(ballots.c.case_pk.in_(moved)))
    mark_groups_stale(connection, list({key for pk in voted for key in moved[pk] if key}))
    return len(rows)


def _group(pattern: str, related: list[Related], rules: list[int]) -> dict[str, Any]:
    return {
        "key": digest(pattern, *(alert.kind + alert.when for alert in related), *map(str, rules)),
        "rules": rules,
        "pattern": pattern,
        "related": related,
        "objects": False,
        "reliable": False,
    }


def mark_groups_stale(connection: Connection, keys: Sequence[str]) -> None:
    for chunk in chunks(keys):
        connection.execute(
            decisions.update().where(decisions.c.group_key.in_(chunk)), {"stale": True}
        )


def unfile_all(connection: Connection) -> None:
    """Forget everything derived from the cases' content, so that it is worked out again."""
    connection.execute(decisions.update().values(pattern=None, group_key=None, loose=True))
    for table in (groups, sightings, mentions, patterns):
        connection.execute(table.delete())
