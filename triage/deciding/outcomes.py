"""Stores decisions, and numbers each new outcome so that others can ask what has changed."""

from typing import Any

from sqlalchemy import Connection, select

from triage.store import chunks, count_up, update_each
from triage.store.tables import decisions

CHANGES = "changes"
_OUTCOME = ("status", "lane", "verdict", "decided_by")


def store_decisions(connection: Connection, changes: dict[int, dict[str, Any]]) -> None:
    query = select(decisions.c.case_pk, *decisions.c[_OUTCOME])
    new = [
        row
        for chunk in chunks(pk for pk, change in changes.items() if "status" in change)
        for row in connection.execute(query.where(decisions.c.case_pk.in_(chunk)))
        if row[1:] != tuple(changes[row.case_pk][name] for name in _OUTCOME)
    ]
    for number, row in enumerate(new, count_up(connection, CHANGES, len(new)) if new else 0):
        change = changes[row.case_pk]
        change["changed"] = number
        if (change["status"], change["lane"]) != (row.status, row.lane):
            change["parked"] = False
        if change["verdict"] != row.verdict:
            change["acknowledged"] = False
    update_each(connection, decisions, changes)
