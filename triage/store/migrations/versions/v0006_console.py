"""A ballot keeps the seats that it had, and actions can be found by their time."""

from alembic import op
from sqlalchemy import JSON, Column

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("ballots", Column("earlier", JSON))
    op.create_index("ix_actions_done_at", "actions", ["done_at"])
