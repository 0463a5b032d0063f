"""The audit trail, destinations with cursors of their own, and base rules."""

import sqlalchemy as sa
from alembic import op

from triage.store.migrations.versions.v0003_lists import BIG, TEXT, TIME, WHOLE, create_table

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "audit_events",
        sa.Column("pk", BIG, primary_key=True),
        sa.Column("time", TIME, nullable=False),
        *(sa.Column(name, TEXT, nullable=False) for name in ("who", "action", "subject", "detail")),
        sa.Column("copied", sa.Boolean(), nullable=False),
    )
    create_table(
        "destinations",
        {"name": TEXT},
        {"cursor": BIG, "told": sa.JSON(), "problem?": TEXT, "sent_at?": TIME},
    )
    create_table(
        "deliveries",
        {"destination": TEXT, "key": TEXT},
        {"case_pk": BIG, "changed": BIG, "pending": sa.Boolean(), "escalated": sa.Boolean()}
        | {"due?": sa.Float(), "tries": WHOLE, "sent?": sa.JSON(), "problem?": TEXT},
    )
    op.create_index("ix_deliveries_due", "deliveries", ["destination", "due"])
    create_table("service_state", {"name": TEXT}, {"value": sa.JSON()})
    op.execute(
        "INSERT INTO destinations (name, cursor, told) "
        "SELECT 'webhook', webhook_cursor, '{}' FROM state WHERE webhook_cursor IS NOT NULL"
    )
    with op.batch_alter_table("state") as state:
        state.drop_column("webhook_cursor")
        state.drop_column("webhook_problem")
    for column, detail in (("made_at", "made"), ("revoked_at", "revoked")):
        op.execute(
            "INSERT INTO audit_events (time, who, action, subject, detail, copied) "
            f"SELECT {column}, 'unrecorded', 'token', name, '{detail}', false FROM tokens "
            f"WHERE {column} IS NOT NULL"
        )
