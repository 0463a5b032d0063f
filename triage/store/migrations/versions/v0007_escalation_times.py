"""An escalation has a time, so that an override covers only those before it."""

from alembic import op
from sqlalchemy import Column, Float

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("escalations", Column("made_at", Float))
