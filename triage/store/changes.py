"""Whatever changes the evidence writes one record here, in the same transaction."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, select

from triage.store.database import Database
from triage.store.rows import Row, insert
from triage.store.tables import changes

Sort = Literal[
    "cases",  # The first and last pk of those added.
    "votes",  # Case pks, as for the next three.
    "labels",
    "withdrawals",
    "actions",
    "rules",  # Their ids.
    "lists",  # Their names.
    "opinions",  # Group keys.
    "novelties",  # Pattern keys.
    "trust",  # No subjects, as for the rest.
    "replays",
    "model",
    "settings",
    "reading",
    "pruning",
]

_DUE = changes.c.due.is_(None) | (changes.c.due <= bindparam("now"))


def record_change(
    connection: Connection,
    sort: Sort,
    subjects: Iterable[Any] | None = None,
    due: float | None = None,
) -> None:
    """A change to no subject at all is none."""
    if (listed := list(subjects or ())) or subjects is None:
        insert(connection, changes, [{"sort": sort, "subjects": listed, "due": due}])


def take_changes(connection: Connection) -> list[Row]:
    """Remove and return those that have taken effect, oldest first."""
    taken = connection.execute(
        changes.delete().where(_DUE).returning(changes), {"now": time.time()}
    )
    return sorted(taken, key=lambda change: change.pk)


def any_change(connection: Connection, timed: bool = False) -> bool:
    query = select(changes.c.pk).where(_DUE, *[changes.c.due.is_not(None)] * timed).limit(1)
    return connection.scalar(query, {"now": time.time()}) is not None


@contextmanager
def reading_current(database: Database, catch_up: Callable[[], None]) -> Iterator[Connection]:
    """A rule can expire while nothing is written, and must not be seen to go on deciding."""
    with database.reading() as connection:
        if not any_change(connection, timed=True):
            yield connection
            return
    catch_up()
    with database.reading() as connection:
        yield connection
