"""Hands each analyst the best waiting item that no colleague has on screen."""

import time
from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, select

from triage.domain.decision import Decision
from triage.review.queue import QueueItem, item_of, queue
from triage.store import Database, upsert
from triage.store.tables import claims, decisions

CLAIM_SECONDS = 120


def claim_next(
    database: Database,
    lane: str,
    holder: str,
    passed: Collection[str],
    conditions: list[ColumnElement[bool]],
    prefer: Decision | None,
) -> QueueItem | None:
    unwanted = set(passed)
    while True:
        with database.reading() as connection:
            unwanted |= _taken(connection, holder)
            free = decisions.c.item.not_in(unwanted)
            item = item_of(connection, lane, prefer.serial, free, *conditions) if prefer else None
            item = item or next(iter(queue(connection, lane, 1, free, *conditions)), None)
        if item is None or claim(database, holder, item.item):
            return item


def _taken(connection: Connection, holder: str) -> set[str]:
    others = (claims.c.holder != holder) & (claims.c.until > time.time())
    return set(connection.scalars(select(claims.c.item).where(others)))


def claim(database: Database, holder: str, item: str) -> bool:
    """Take or keep an item, in place of the holder's last. False if another has it."""
    with database.writing() as connection:
        if item in _taken(connection, holder):
            return False
        row = {"holder": holder, "item": item, "until": time.time() + CLAIM_SECONDS}
        upsert(connection, claims, [row], replace=["item", "until"])
        return True


def release(database: Database, holder: str) -> None:
    with database.writing() as connection:
        ended = (claims.c.holder == holder) | (claims.c.until < time.time())
        connection.execute(claims.delete().where(ended))
