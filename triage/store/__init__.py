"""The SQL store, on SQLite or PostgreSQL. It is the truth; all else can be rebuilt from it."""

from triage.store.database import Database
from triage.store.rows import Row, among, chunks, insert, last_pk, rows_of, update_each, upsert
from triage.store.state import count_up, load_state, set_state

__all__ = [
    "Database",
    "Row",
    "among",
    "chunks",
    "count_up",
    "insert",
    "last_pk",
    "load_state",
    "rows_of",
    "set_state",
    "update_each",
    "upsert",
]
