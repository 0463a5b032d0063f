"""The schema, with the derived tables. Any change needs a migration; a test compares the two."""

from typing import Any

from sqlalchemy import (
    JSON,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    select,
    text,
)
from sqlalchemy import Boolean as Flag
from sqlalchemy import String as Text
from sqlmodel import SQLModel

import triage.store.service_tables  # noqa: F401
from triage.store.evidence_tables import BIG, JSON_OR_NULL

# SQLModel's registry is shared with any other user of it in this process.
TABLES: list[Table] = []


def _table(name: str, *parts: Any) -> Table:
    TABLES.append(Table(name, SQLModel.metadata, *parts))
    return TABLES[-1]


def _key(name: str, sort: Any = Text, *more: Any) -> Column[Any]:
    return Column(name, sort, *more, primary_key=True, autoincrement=False)


def _filled(name: str, sort: Any = Text, **more: Any) -> Column[Any]:
    return Column(name, sort, nullable=False, **more)


def _partial(name: str, column: str, test: str) -> Index:
    """Few rows pass the test. Given a full index, SQLite would also use it to find the many."""
    as_queried = test if " " in test else f"{test} = 1"
    return Index(name, column, sqlite_where=text(as_queried), info={"where": text(test)})


cases, texts, ballots, votes = map(_table, ["cases", "texts", "ballots", "votes"])
labels, actions, rule_versions = map(_table, ["labels", "actions", "rule_versions"])
imports, held_labels, evaluations = map(_table, ["imports", "held_labels", "evaluations"])
draws, escalations, changes, state = map(_table, ["draws", "escalations", "changes", "state"])
claims, tokens, call_counts = map(_table, ["claims", "tokens", "call_counts"])
rule_tests, paces, split_records = map(_table, ["rule_tests", "paces", "split_records"])
repeated_labels, repeated_rules = map(_table, ["repeated_labels", "repeated_rules"])
list_versions, audit_events, service_state = map(
    _table, ["list_versions", "audit_events", "service_state"]
)
destinations, deliveries = map(_table, ["destinations", "deliveries"])
replays, shown_verdicts = map(_table, ["replays", "shown_verdicts"])

# What follows is derived. It is never loaded as objects, and plain tables are quicker to import.
patterns = _table(
    "patterns",
    _key("key"),
    _filled("kind", index=True),
    Column("command", Text, index=True),
    _filled("title"),
    _filled("gist_key"),
    _filled("layout"),
    _filled("set_aside"),
    _filled("terms", LargeBinary),
    _filled("tokens", LargeBinary),
)
former_ids = _table("former_ids", _key("fingerprint"), _filled("id"), Column("taken_for", Text))
"""Records that an earlier release stored under another id than they would get now."""

gists = _table("gists", _key("key"), _filled("text"), Column("vector", LargeBinary))
"""The texts to embed, each once."""

mentions = _table(
    "mentions", _key("pattern"), _key("entity"), Index("ix_mentions_entity", "entity")
)
"""The users, hosts and addresses in each pattern."""

sightings = _table(
    "sightings",
    _key("slot", BIG),
    _key("entity"),
    _key("kind"),
    _filled("title"),
    _filled("first", Float),
    _filled("last", Float),
)
"""When alerts of one kind named an entity, within one window of time."""

groups = _table(
    "groups",
    _key("key"),
    _filled("pattern", index=True),
    _filled("related", JSON),
    _filled("rules", JSON),
)
"""Twins with the same related alerts and matching rules. They share their votes."""

recalls = _table(
    "recalls",
    _key("pattern"),
    _filled("kind", index=True),
    _filled("withholds", Flag, doc="a field that is kept from prompts may hold evidence"),
    Column("secure", Text, doc="what further agreeing labels must match to change nothing"),
    Column("recalled", Text, doc="JSON: what the labels say about the pattern, if anything"),
    _partial("ix_recalls_secure", "kind", "secure IS NOT NULL"),
)

opinions = _table(
    "opinions",
    _key("group_key"),
    Column("verdict", Text),
    _filled("objects", Flag),
    _filled("reliable", Flag),
    Column("rank", Integer, index=True),
)
novelties = _table(
    "novelties",
    _key("pattern"),
    _filled("novel", Flag),
    _filled("label_pk", BIG, doc="the newest label when it was scored"),
    Column("cluster", Text, doc="the first of the novel patterns that are like it"),
    Column("strange", JSON_OR_NULL, doc="what makes it novel"),
)
"""With `opinions`, the model that the learner has published."""

decisions = _table(
    "decisions",
    _key("case_pk", BIG, ForeignKey("cases.pk")),
    Column("pattern", Text),
    Column("group_key", Text),
    Column("moment", Float, doc="its time or its neighbour's, in seconds since 1970"),
    _filled("added", Float),
    _filled("day", index=True),
    Column("ticket", Float, doc="in the lottery for spot checks"),
    Column("label_pk", BIG, doc="the newest label"),
    Column("labelled_as", Text, doc="the most serious verdict that analysts now give it"),
    Column("precedent", Text, doc="the same, unless a colleague or a rule disputes that"),
    Column("overrules", Text, doc="its verdict, if it was given against a rule in force"),
    _filled("status"),
    Column("lane", Text),
    Column("verdict", Text),
    Column("decided_by", Text),
    _filled("code"),
    _filled("reason"),
    Column("item", Text, doc="the queue item that it waits in"),
    Column("panel", Text),
    *(_filled(flag, Flag) for flag in ("escalated", "parked", "ask")),
    _filled("urgent", Flag, doc="it goes to the head of the queue"),
    _filled("voted", Flag, doc="it rests on votes, so the learner has a say"),
    _filled("surprised", Flag, doc="it has a related alert that its evidence did not have"),
    _filled("changed", BIG, index=True, doc="rises with each new outcome"),
    Index("ix_decisions_status", "status", "lane", "decided_by", "verdict", "parked", "escalated"),
    Index("ix_decisions_moment", "moment"),
    *(
        _partial(f"ix_decisions_{name}", name, f"{name} IS NOT NULL")
        for name in ("pattern", "group_key", "label_pk", "item")
    ),
    *(_partial(f"ix_decisions_{flag}", "case_pk", flag) for flag in ("ask", "urgent")),
)

due_cases = _table(
    "due_cases",
    _key("case_pk", BIG),
    _filled("priority", Integer),
    _filled("step", Integer),
    Index("ix_due_cases_order", "priority", "step", "case_pk"),
)
due_patterns = _table("due_patterns", _key("pattern"), _filled("priority", Integer, index=True))
"""With `due_cases`, the reconciler's backlog."""

_UNDONE = select(imports.c.number).where(
    imports.c.number == labels.c.origin, imports.c.undone_by.is_not(None)
)
_REPEATED = (
    select(repeated_labels.c.origin)
    .join(imports, imports.c.number == repeated_labels.c.origin)
    .where(repeated_labels.c.label_pk == labels.c.pk, imports.c.undone_by.is_(None))
    .correlate(labels)
)
LABEL_STANDS = (~_UNDONE.exists() | _REPEATED.exists()) & ~(
    select(actions.c.pk).where(actions.c.label_pk == labels.c.pk).exists()
)
IS_ESCALATED = decisions.c.escalated.expression
"""An attack that is also in review, or drawn for a spot check, counts: it must not wait."""
IS_PRECEDENT = decisions.c.label_pk.is_not(None) & decisions.c.precedent.is_not(None)


def add_postgresql_options() -> None:
    """Not at import, as naming that dialect loads it, which would slow every command."""
    for index in decisions.indexes | recalls.indexes:
        index.dialect_options["postgresql"]["where"] = index.info.get("where")
