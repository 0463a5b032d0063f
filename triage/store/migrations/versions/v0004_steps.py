"""An agent's steps, kept with its vote."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("votes", sa.Column("trace", sa.String()))
