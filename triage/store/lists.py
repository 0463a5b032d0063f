"""Stored lists. Each change is a new version, and old versions are kept."""

from collections.abc import Collection

from sqlalchemy import Connection, func, select

from memory.lists import NamedList
from triage.store.rows import among, rows_of
from triage.store.tables import list_versions

_older = list_versions.alias()
IS_CURRENT = (
    list_versions.c.version
    == (
        select(func.max(_older.c.version)).where(_older.c.name == list_versions.c.name)
    ).scalar_subquery()
)

# By name, with its fingerprint: a large list takes a while to read and to index.
_loaded: dict[str, tuple[str, NamedList]] = {}


def current_lists(
    connection: Connection, names: Collection[str] | None = None
) -> dict[str, NamedList]:
    query = select(*list_versions.c["name", "fingerprint"]).where(
        IS_CURRENT, list_versions.c.entries > 0
    )
    if names is not None:
        query = query.where(among(list_versions.c.name, names))
    found = {}
    for name, fingerprint in rows_of(connection, query.order_by(list_versions.c.name)):
        if (known := _loaded.get(name)) is None or known[0] != fingerprint:
            content = select(*list_versions.c["columns", "rows"]).where(
                IS_CURRENT, list_versions.c.name == name
            )
            known = _loaded[name] = (fingerprint, NamedList(*connection.execute(content).one()))
        found[name] = known[1]
    return found


def times_listed(connection: Connection) -> list[float]:
    return [time.timestamp() for time in connection.scalars(select(list_versions.c.written_at))]
