"""Named lists, rules that always ask, and what several imports hold together."""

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
    _create(
        "list_versions",
        {"name": TEXT, "version": WHOLE},
        {"fingerprint": TEXT, "entries": WHOLE, "file": TEXT, "author": TEXT, "override?": TEXT}
        | {"written_at": TIME, "columns": sa.JSON(), "rows": sa.JSON()},
    )
    _create("repeated_labels", {"label_pk": BIG, "origin": WHOLE}, {})
    _create("repeated_rules", {"rule_id": WHOLE, "version": WHOLE, "origin": WHOLE}, {})
    # Dismissing rules now need every item of a list to match, so their cases are matched anew.
    numbers = op.get_bind().scalars(sa.text("SELECT DISTINCT id FROM rule_versions")).all()
    changes = sa.table("changes", sa.column("sort"), sa.column("subjects", sa.JSON()))
    op.bulk_insert(changes, [{"sort": "rules", "subjects": [number]} for number in numbers])


def _create(name: str, key: dict[str, Any], others: dict[str, Any]) -> None:
    """A name that ends in `?` may be null."""
    op.create_table(
        name,
        *(sa.Column(n, sort, primary_key=True, autoincrement=False) for n, sort in key.items()),
        *(sa.Column(n.rstrip("?"), sort, nullable=n.endswith("?")) for n, sort in others.items()),
    )
