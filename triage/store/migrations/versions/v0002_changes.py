"""Change records, one row of state, and evidence kept apart from derived rows.

Decisions stay as they are. The first command that writes stores the settings, and so has them all
worked out again.
"""

import json
import time
from hashlib import blake2b
from typing import Any

import sqlalchemy as sa
from alembic import context, op

revision = "0002"
down_revision = "0001"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TEXT, FLAG, REAL, JSON = sa.String(), sa.Boolean(), sa.Float(), sa.JSON(none_as_null=True)


def upgrade() -> None:
    _create_tables()
    _extend_evidence()
    _move_state()
    _split_patterns()
    _convert_decisions(context.config.attributes["dismissal"])


def _key(name: str, sort: Any = TEXT, *more: Any) -> sa.Column[Any]:
    return sa.Column(name, sort, *more, primary_key=True, autoincrement=False)


def _filled(name: str, sort: Any = TEXT, **more: Any) -> sa.Column[Any]:
    return sa.Column(name, sort, nullable=False, **more)


def _optional(sort: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, sort) for name in names.split()]


def _run(statement: str, values: Any = None) -> Any:
    return op.get_bind().execute(sa.text(statement), values) if values != [] else None


def _create_tables() -> None:
    for name, columns in {
        "draws": [_filled("day", index=True)],
        "escalations": [_filled("verdict"), _filled("grounds", index=True)],
    }.items():
        op.create_table(name, _key("case_pk", BIG, sa.ForeignKey("cases.pk")), *columns)
    op.create_table(
        "changes",
        sa.Column("pk", BIG, primary_key=True),
        _filled("sort"),
        _filled("subjects", JSON),
        sa.Column("due", REAL),
    )
    op.create_table("rule_tests", _key("meaning"), _filled("dismissed", JSON))
    op.create_table("paces", _key("member"), *_optional(REAL, "turn pause"))
    op.create_table("split_records", _key("panel"), _filled("record", JSON))
    op.create_table(
        "state",
        sa.Column("pk", sa.Integer(), primary_key=True),
        *(_filled(name, BIG) for name in ("cursor", "label_changes", "revised")),
        *_optional(TEXT, "settings configured_panel panel step calibrated_on drift_watched"),
        *_optional(TEXT, "queue_swept webhook_problem"),
        *_optional(JSON, "trusted doubt calibration ubiquitous model last_run earlier_cases"),
        *_optional(REAL, "panel_since queue_swept_at learn_again_at"),
        *_optional(BIG, "ubiquity_counted webhook_cursor"),
    )
    op.create_table("former_ids", _key("fingerprint"), _filled("id"), sa.Column("taken_for", TEXT))
    op.create_table("gists", _key("key"), _filled("text"), sa.Column("vector", sa.LargeBinary()))
    op.create_table(
        "recalls",
        _key("pattern"),
        _filled("kind", index=True),
        _filled("withholds", FLAG),
        *_optional(TEXT, "secure recalled"),
    )
    op.create_table(
        "opinions",
        _key("group_key"),
        sa.Column("verdict", TEXT),
        _filled("objects", FLAG),
        _filled("reliable", FLAG),
        sa.Column("rank", sa.Integer(), index=True),
    )
    op.create_table(
        "novelties",
        _key("pattern"),
        _filled("novel", FLAG),
        _filled("label_pk", BIG),
        sa.Column("cluster", TEXT),
        sa.Column("strange", JSON),
    )
    op.create_table(
        "due_cases",
        _key("case_pk", BIG),
        _filled("priority", sa.Integer()),
        _filled("step", sa.Integer()),
    )
    op.create_index("ix_due_cases_order", "due_cases", ["priority", "step", "case_pk"])
    op.create_table("due_patterns", _key("pattern"), _filled("priority", sa.Integer(), index=True))


def _extend_evidence() -> None:
    op.add_column("cases", sa.Column("set_aside", TEXT))
    op.add_column("ballots", sa.Column("confirms", TEXT))
    op.add_column("votes", sa.Column("refused", FLAG))
    _run("UPDATE votes SET refused = true WHERE error = 'the model refused'")
    op.add_column("actions", sa.Column("subject", TEXT))
    op.add_column("actions", sa.Column("related", JSON))
    newest = "(SELECT max(pk) FROM actions a WHERE a.case_pk = d.case_pk AND a.sort = :sort)"
    standing = (
        f"SELECT {newest}, d.verdict, d.lane, CAST(g.related AS TEXT) "
        f"FROM decisions d LEFT JOIN groups g ON g.key = d.group_key"
    )
    actions = sa.table("actions", sa.column("pk"), sa.column("subject"), sa.column("related", JSON))
    for sort in ("parked", "acknowledged"):
        rows = [
            {
                "action": pk,
                "subject": lane if sort == "parked" else verdict,
                "related": sorted({alert[0] for alert in json.loads(related or "[]")}),
            }
            for pk, verdict, lane, related in _run(f"{standing} WHERE d.{sort}", {"sort": sort})
        ]
        if rows:
            op.get_bind().execute(
                actions.update().where(actions.c.pk == sa.bindparam("action")), rows
            )


def _seconds(column: str) -> str:
    if op.get_bind().dialect.name == "sqlite":
        return f"strftime('%s', substr({column}, 1, 19)) + substr({column}, 20)"
    return f"extract(epoch FROM {column})"


def _insert(table: str, rows: list[dict[str, Any]], as_json: str) -> None:
    if rows:
        columns = (sa.column(name, JSON if name in as_json.split() else None) for name in rows[0])
        op.get_bind().execute(sa.table(table, *columns).insert(), rows)


def _move_state() -> None:
    meta = dict(_run("SELECT key, value FROM meta").all())
    state = {
        "pk": 1,
        "cursor": int(meta.get("changes", 0)),
        "label_changes": 0,
        "revised": 0,
        "configured_panel": meta.get("configured panel"),
        "panel": meta.get("panel"),
        "webhook_cursor": int(meta.get("webhook cursor", 0)),
        "webhook_problem": meta.get("webhook problem"),
    }
    kept = ("trusted", "doubt", "ubiquitous", "last_run")
    state |= {name: json.loads(meta.get(name.replace("_", " "), "null")) for name in kept}
    state["earlier_cases"] = {"last_pk": _run("SELECT max(pk) FROM cases").scalar() or 0}
    _insert("state", [state], " ".join([*kept, "earlier_cases"]))
    for table, prefix, key, value in (
        ("rule_tests", "dismissed by ", "meaning", "dismissed"),
        ("split_records", "splits ", "panel", "record"),
    ):
        rows = [
            {key: name.removeprefix(prefix), value: json.loads(text)}
            for name, text in meta.items()
            if name.startswith(prefix)
        ]
        _insert(table, rows, value)
    op.drop_table("meta")
    # Of the expiries, those that decisions do not yet reflect.
    pending = set(json.loads(meta.get("conditions in force", "{}")))
    expiring = (
        f"SELECT DISTINCT id, {_seconds('expires')} FROM rule_versions WHERE expires IS NOT NULL"
    )
    due = [
        {"sort": "rules", "subjects": [number], "due": float(moment)}
        for number, moment in _run(expiring)
        if str(number) in pending or float(moment) > time.time()
    ]
    _insert("changes", due, "subjects")


def _split_patterns() -> None:
    _run(
        "INSERT INTO opinions (group_key, verdict, objects, reliable, rank) "
        "SELECT key, opinion, objects, reliable, rank "
        "FROM groups WHERE opinion IS NOT NULL OR rank IS NOT NULL"
    )
    _run(
        "INSERT INTO novelties (pattern, novel, label_pk, cluster, strange) "
        "SELECT key, novel, 0, cluster, strange FROM patterns WHERE novel"
    )
    op.drop_index("ix_groups_rank", "groups")
    op.drop_index("ix_patterns_novel", "patterns")
    for name in ("gist_key", "layout", "set_aside"):
        op.add_column("patterns", _filled(name, server_default=""))
    no_bytes = sa.text("x''" if op.get_bind().dialect.name == "sqlite" else "''")
    op.add_column("patterns", _filled("tokens", sa.LargeBinary(), server_default=no_bytes))
    last = ""
    page = "SELECT key, gist FROM patterns WHERE key > :last ORDER BY key LIMIT 2000"
    while rows := _run(page, {"last": last}).all():
        named = [
            {
                "pattern": key,
                "key": blake2b(text.encode(), digest_size=12).hexdigest(),
                "text": text,
            }
            for key, text in rows
        ]
        _run(
            "INSERT INTO gists (key, text) VALUES (:key, :text) ON CONFLICT (key) DO NOTHING",
            named,
        )
        _run("UPDATE patterns SET gist_key = :key WHERE key = :pattern", named)
        last = rows[-1].key
    _drop("groups", "opinion objects reliable rank")
    _drop("patterns", "gist vector recurs twin_label familiar novel cluster strange")


def _drop(table: str, columns: str) -> None:
    with op.batch_alter_table(table) as batch:
        for name in columns.split():
            batch.drop_column(name)


def _convert_decisions(dismissal: str) -> None:
    for name in (
        "status",
        "moment",
        "time",
        "day",
        "group_key",
        "label_pk",
        "unseen",
        "loose",
        "stale",
    ):
        op.drop_index(f"ix_decisions_{name}", "decisions")
    op.alter_column("decisions", "overrules", new_column_name="overruled")
    for column in (
        _filled("added", REAL, server_default="0"),
        _filled("code", server_default=""),
        sa.Column("ticket", REAL),
        *_optional(TEXT, "labelled_as precedent overrules item"),
        *(
            _filled(name, FLAG, server_default=sa.false())
            for name in ("escalated", "ask", "urgent", "voted")
        ),
    ):
        op.add_column("decisions", column)
    _run(
        f"""UPDATE decisions SET
        added = (SELECT {_seconds("added_at")} FROM cases WHERE pk = case_pk),
        labelled_as = CASE WHEN label_pk IS NOT NULL THEN verdict END,
        precedent = CASE WHEN decided_by = 'analyst' AND NOT contradicted THEN verdict END,
        overrules = CASE WHEN overruled THEN verdict END,
        escalated = decided_by IS NOT NULL AND verdict != :dismissal AND NOT acknowledged,
        urgent = lane IS NOT NULL AND label_pk IS NOT NULL,
        item = CASE
            WHEN lane = 'novel'
                THEN (SELECT cluster FROM novelties n WHERE n.pattern = decisions.pattern)
            WHEN lane = 'disagreement' AND label_pk IS NULL THEN group_key
            WHEN lane IS NOT NULL THEN CAST(case_pk AS TEXT) END,
        code = CASE
            WHEN status = 'pending' THEN 'needs_votes'
            WHEN lane = 'spot-check' THEN 'spot_check'
            WHEN lane = 'novel' THEN 'novel'
            WHEN lane IS NOT NULL AND label_pk IS NULL THEN 'split'
            WHEN lane IS NOT NULL THEN 'labels_conflict'
            WHEN decided_by = 'analyst' THEN 'labelled'
            WHEN decided_by = 'precedent' THEN 'repeats'
            WHEN decided_by = 'committee' THEN 'unanimous'
            WHEN decided_by = 'rule' THEN 'by_rule'
            ELSE 'opinion' END""",
        {"dismissal": dismissal},
    )
    _run("INSERT INTO draws (case_pk, day) SELECT case_pk, day FROM decisions WHERE drawn")
    _run(
        "INSERT INTO escalations (case_pk, verdict, grounds) SELECT case_pk, verdict, '' "
        "FROM decisions WHERE decided_by != 'analyst' AND verdict != :dismissal",
        {"dismissal": dismissal},
    )
    _drop("decisions", "contradicted overruled drawn unscored acknowledged unseen loose stale")
    outcome = ["status", "lane", "decided_by", "verdict", "parked", "escalated"]
    op.create_index("ix_decisions_status", "decisions", outcome)
    for name in ("moment", "day"):
        op.create_index(f"ix_decisions_{name}", "decisions", [name])
    for name in ("pattern", "group_key", "label_pk", "item"):
        _index_few(name, name, f"{name} IS NOT NULL", f"{name} IS NOT NULL")
    for name in ("ask", "urgent"):
        _index_few(name, "case_pk", f"{name} = 1", name)


def _index_few(name: str, column: str, sqlite: str, postgresql: str) -> None:
    op.create_index(
        f"ix_decisions_{name}",
        "decisions",
        [column],
        sqlite_where=sa.text(sqlite),
        postgresql_where=sa.text(postgresql),
    )
