"""A label finds the secure patterns of its kind without reading all the others."""

from alembic import op
from sqlalchemy import text

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    few = text("secure IS NOT NULL")
    op.create_index(
        "ix_recalls_secure", "recalls", ["kind"], sqlite_where=few, postgresql_where=few
    )
