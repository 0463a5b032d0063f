"""Small things that the service keeps between runs, by name."""

from typing import Any, Literal

from sqlalchemy import Connection, select

from triage.store.rows import upsert
from triage.store.tables import service_state

Name = Literal["base rules", "drift", "evaluation rounds"]


def load_value(connection: Connection, name: Name) -> dict[str, Any]:
    return (
        connection.scalar(select(service_state.c.value).where(service_state.c.name == name)) or {}
    )


def store_value(connection: Connection, name: Name, value: dict[str, Any]) -> None:
    upsert(connection, service_state, [{"name": name, "value": value}], ["value"])
