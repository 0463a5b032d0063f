"""Named lists, what imports hold together, and checks that earn trust."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TEXT, WHOLE, TIME = sa.String(), sa.Integer(), sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column(
        "rule_versions",
        sa.Column("always_ask", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.add_column("rule_tests", sa.Column("label_pk", BIG, nullable=False, server_default="0"))
    create_table(
        "list_versions",
        {"name": TEXT, "version": WHOLE},
        {"fingerprint": TEXT, "entries": WHOLE, "file": TEXT, "author": TEXT, "override?": TEXT}
        | {"written_at": TIME, "columns": sa.JSON(), "rows": sa.JSON()},
    )
    create_table("repeated_labels", {"label_pk": BIG, "origin": WHOLE}, {})
    create_table("repeated_rules", {"rule_id": WHOLE, "version": WHOLE, "origin": WHOLE}, {})
    for name in ("source", "verdict", "panel"):
        op.add_column("draws", sa.Column(name, TEXT))
    op.add_column("draws", sa.Column("weight", sa.Float()))
    op.add_column("state", sa.Column("draws_due", sa.Boolean()))
    op.add_column("state", sa.Column("drawn_through", BIG))
    create_table("shown_verdicts", {"case_pk": BIG, "person": TEXT}, {})
    op.create_table(
        "replays",
        sa.Column("pk", BIG, primary_key=True),
        *(sa.Column(name, WHOLE, nullable=False) for name in ("origin", "checks")),
        *(sa.Column(name, TEXT, nullable=False) for name in ("source", "verdict", "panel")),
        *(sa.Column(name, BIG, nullable=False) for name in ("label_pk", "last_case")),
        *(sa.Column(name, sa.JSON(), nullable=False) for name in ("errors", "cases")),
    )
    # Every answered check needs its draw.
    op.execute(
        "INSERT INTO draws (case_pk, day) SELECT case_pk, day FROM decisions WHERE case_pk IN "
        "(SELECT case_pk FROM labels WHERE spot_check) "
        "AND case_pk NOT IN (SELECT case_pk FROM draws)"
    )
    # Dismissing rules now need every item of a list to match, so their cases are matched anew.
    numbers = op.get_bind().scalars(sa.text("SELECT DISTINCT id FROM rule_versions")).all()
    changes = sa.table("changes", sa.column("sort"), sa.column("subjects", sa.JSON()))
    op.bulk_insert(changes, [{"sort": "rules", "subjects": [number]} for number in numbers])
    if op.get_bind().scalar(sa.text("SELECT count(*) FROM draws")):
        op.bulk_insert(changes, [{"sort": "trust", "subjects": []}])


def create_table(name: str, key: dict[str, Any], others: dict[str, Any]) -> None:
    """A name that ends in `?` may be null."""
    op.create_table(
        name,
        *(sa.Column(n, sort, primary_key=True, autoincrement=False) for n, sort in key.items()),
        *(sa.Column(n.rstrip("?"), sort, nullable=n.endswith("?")) for n, sort in others.items()),
    )
