"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "call_counts",
        sa.Column("day", sa.String(), nullable=False),
        sa.Column("calls", BIG, nullable=False),
        sa.PrimaryKeyConstraint("day"),
    )
    op.create_table(
        "cases",
        sa.Column("pk", BIG, nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("source", sa.String(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("content_hash", sa.String(), nullable=False),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=True),
        sa.Column("severity", sa.Integer(), nullable=True),
        sa.Column("added_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("content", sa.String(), nullable=False),
        sa.Column("original", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("pk"),
        sa.UniqueConstraint("id", "source", "revision", name="uq_cases_revision"),
    )
    op.create_table(
        "claims",
        sa.Column("holder", sa.String(), nullable=False),
        sa.Column("item", sa.String(), nullable=False),
        sa.Column("until", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("holder"),
    )
    op.create_table(
        "evaluations",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=True),
        sa.Column("fingerprint", sa.String(), nullable=False),
        sa.Column("summary", sa.String(), nullable=False),
        sa.Column("outcomes", sa.String(), nullable=False),
        sa.Column("made_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_table(
        "groups",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("pattern", sa.String(), nullable=False),
        sa.Column("related", sa.JSON(), nullable=False),
        sa.Column("rules", sa.JSON(), nullable=False),
        sa.Column("opinion", sa.String(), nullable=True),
        sa.Column("objects", sa.Boolean(), nullable=False),
        sa.Column("reliable", sa.Boolean(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=True),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("ix_groups_pattern", "groups", ["pattern"])
    op.create_index("ix_groups_rank", "groups", ["rank"])
    op.create_table(
        "held_labels",
        sa.Column("pk", BIG, nullable=False),
        sa.Column("origin", sa.Integer(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("verdict", sa.String(), nullable=False),
        sa.Column("analyst", sa.String(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("pk"),
    )
    op.create_table(
        "imports",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("fingerprint", sa.String(), nullable=False),
        sa.Column("file", sa.String(), nullable=False),
        sa.Column("analyst", sa.String(), nullable=False),
        sa.Column("made_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("undone_by", sa.String(), nullable=True),
        sa.Column("undone_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_table(
        "mentions",
        sa.Column("pattern", sa.String(), nullable=False),
        sa.Column("entity", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("pattern", "entity"),
    )
    op.create_index("ix_mentions_entity", "mentions", ["entity"])
    op.create_table(
        "meta",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("value", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "patterns",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("command", sa.String(), nullable=True),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("gist", sa.String(), nullable=False),
        sa.Column("terms", sa.LargeBinary(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=True),
        sa.Column("recurs", sa.String(), nullable=True),
        sa.Column("twin_label", sa.String(), nullable=True),
        sa.Column("familiar", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("novel", sa.Boolean(), nullable=True),
        sa.Column("cluster", sa.String(), nullable=True),
        sa.Column("strange", sa.JSON(none_as_null=True), nullable=True),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("ix_patterns_command", "patterns", ["command"])
    op.create_index("ix_patterns_kind", "patterns", ["kind"])
    op.create_index("ix_patterns_novel", "patterns", ["novel"])
    op.create_table(
        "rule_versions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("verdict", sa.String(), nullable=True),
        sa.Column("when", sa.String(), nullable=True),
        sa.Column("expires", sa.DateTime(timezone=True), nullable=True),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("author", sa.String(), nullable=False),
        sa.Column("cases", sa.JSON(), nullable=False),
        sa.Column("override", sa.String(), nullable=True),
        sa.Column("worded_by", sa.String(), nullable=True),
        sa.Column("origin", sa.Integer(), nullable=True),
        sa.Column("written_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", "version"),
    )
    op.create_table(
        "sightings",
        sa.Column("slot", BIG, nullable=False),
        sa.Column("entity", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("first", sa.Float(), nullable=False),
        sa.Column("last", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("slot", "entity", "kind"),
    )
    op.create_table(
        "texts",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("body", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "tokens",
        sa.Column("hash", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("scopes", sa.JSON(), nullable=False),
        sa.Column("made_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("hash"),
    )
    op.create_table(
        "actions",
        sa.Column("pk", BIG, nullable=False),
        sa.Column("case_pk", BIG, nullable=False),
        sa.Column("sort", sa.String(), nullable=False),
        sa.Column("analyst", sa.String(), nullable=False),
        sa.Column("note", sa.String(), nullable=False),
        sa.Column("label_pk", BIG, nullable=True),
        sa.Column("done_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["case_pk"], ["cases.pk"]),
        sa.PrimaryKeyConstraint("pk"),
    )
    op.create_index("ix_actions_case_pk", "actions", ["case_pk"])
    op.create_index("ix_actions_label_pk", "actions", ["label_pk"])
    op.create_table(
        "ballots",
        sa.Column("pk", BIG, nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("case_pk", BIG, nullable=True),
        sa.Column("follows", sa.String(), nullable=True),
        sa.Column("recorded", sa.Boolean(), nullable=False),
        sa.Column("panel", sa.String(), nullable=False),
        sa.Column("seats", sa.JSON(), nullable=False),
        sa.Column("rules", sa.JSON(), nullable=False),
        sa.Column("new_rules", sa.JSON(), nullable=False),
        sa.Column("precedents", sa.JSON(), nullable=False),
        sa.Column("related", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("closed", sa.Boolean(), nullable=False),
        sa.Column("opened_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["case_pk"], ["cases.pk"]),
        sa.PrimaryKeyConstraint("pk"),
        sa.UniqueConstraint("key"),
    )
    op.create_index("ix_ballots_case_pk", "ballots", ["case_pk"])
    op.create_table(
        "decisions",
        sa.Column("case_pk", BIG, nullable=False),
        sa.Column("pattern", sa.String(), nullable=True),
        sa.Column("group_key", sa.String(), nullable=True),
        sa.Column("moment", sa.Float(), nullable=True),
        sa.Column("day", sa.String(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("lane", sa.String(), nullable=True),
        sa.Column("verdict", sa.String(), nullable=True),
        sa.Column("decided_by", sa.String(), nullable=True),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("panel", sa.String(), nullable=True),
        sa.Column("label_pk", BIG, nullable=True),
        sa.Column("contradicted", sa.Boolean(), nullable=False),
        sa.Column("overrules", sa.Boolean(), nullable=False),
        sa.Column("drawn", sa.Boolean(), nullable=True),
        sa.Column("surprised", sa.Boolean(), nullable=False),
        sa.Column("unscored", sa.Boolean(), nullable=False),
        sa.Column("parked", sa.Boolean(), nullable=False),
        sa.Column("acknowledged", sa.Boolean(), nullable=False),
        sa.Column("changed", BIG, nullable=False),
        sa.Column("unseen", sa.Boolean(), nullable=False),
        sa.Column("loose", sa.Boolean(), nullable=False),
        sa.Column("stale", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["case_pk"], ["cases.pk"]),
        sa.PrimaryKeyConstraint("case_pk"),
    )
    op.create_index("ix_decisions_changed", "decisions", ["changed"])
    op.create_index("ix_decisions_day", "decisions", ["day", "drawn"])
    op.create_index("ix_decisions_group_key", "decisions", ["group_key"])
    op.create_index("ix_decisions_moment", "decisions", ["pattern", "moment"])
    op.create_index(
        "ix_decisions_status",
        "decisions",
        ["status", "lane", "decided_by", "verdict", "parked", "acknowledged"],
    )
    op.create_index("ix_decisions_time", "decisions", ["moment"])
    labelled = sa.text("label_pk IS NOT NULL")
    op.create_index(
        "ix_decisions_label_pk",
        "decisions",
        ["label_pk"],
        sqlite_where=labelled,
        postgresql_where=labelled,
    )
    for flag in ("unseen", "loose", "stale"):
        op.create_index(
            f"ix_decisions_{flag}",
            "decisions",
            ["case_pk"],
            sqlite_where=sa.text(f"{flag} = 1"),
            postgresql_where=sa.text(flag),
        )
    op.create_table(
        "labels",
        sa.Column("pk", BIG, nullable=False),
        sa.Column("case_pk", BIG, nullable=False),
        sa.Column("verdict", sa.String(), nullable=False),
        sa.Column("analyst", sa.String(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("settles", sa.Boolean(), nullable=False),
        sa.Column("origin", sa.Integer(), nullable=True),
        sa.Column("spot_check", sa.Boolean(), nullable=False),
        sa.Column("machine_source", sa.String(), nullable=True),
        sa.Column("machine_verdict", sa.String(), nullable=True),
        sa.Column("panel", sa.String(), nullable=True),
        sa.Column("related", sa.JSON(), nullable=False),
        sa.Column("given_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["case_pk"], ["cases.pk"]),
        sa.PrimaryKeyConstraint("pk"),
    )
    op.create_index("ix_labels_case_pk", "labels", ["case_pk"])
    op.create_index("ix_labels_origin", "labels", ["origin"])
    op.create_index("ix_labels_panel", "labels", ["panel"])
    op.create_table(
        "votes",
        sa.Column("pk", BIG, nullable=False),
        sa.Column("ballot_pk", BIG, nullable=False),
        sa.Column("seat", sa.String(), nullable=False),
        sa.Column("member", sa.String(), nullable=False),
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("verdict", sa.String(), nullable=True),
        sa.Column("rationale", sa.String(), nullable=False),
        sa.Column("error", sa.String(), nullable=True),
        sa.Column("confidence", sa.Float(), nullable=True),
        sa.Column("settings", sa.String(), nullable=True),
        sa.Column("prompt", sa.String(), nullable=True),
        sa.Column("shortened", sa.Boolean(), nullable=False),
        sa.Column("input_tokens", BIG, nullable=True),
        sa.Column("output_tokens", BIG, nullable=True),
        sa.Column("cost", sa.Float(), nullable=True),
        sa.Column("seconds", sa.Float(), nullable=True),
        sa.Column("cast_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["ballot_pk"], ["ballots.pk"]),
        sa.PrimaryKeyConstraint("pk"),
    )
    op.create_index("ix_votes_ballot_pk", "votes", ["ballot_pk"])
