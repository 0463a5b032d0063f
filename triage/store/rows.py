"""Reading and writing many rows at once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from operator import itemgetter
from typing import Any

import sqlalchemy
from sqlalchemy import JSON, ColumnElement, Connection, Table, literal, tuple_
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

type Row = sqlalchemy.Row[*tuple[Any, ...]]
Values = Mapping[str, Any]
# SQLAlchemy works out a cache key for each instance of a type.
_ARRAY = JSON()


def chunks[T](items: Iterable[T], size: int = 1000) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def among(
    columns: ColumnElement[Any] | tuple[ColumnElement[Any], ...], values: Iterable[Any]
) -> ColumnElement[bool]:
    """`IN` for any number of values, or of tuples. They are sent as one JSON array."""
    parts = columns if isinstance(columns, tuple) else (columns,)
    items = _Items(literal(list(values), _ARRAY), *parts)
    return (tuple_(*parts) if parts[1:] else parts[0]).bool_op("IN")(items)


class _Items(FunctionElement[Any]):
    inherit_cache = True


@compiles(_Items, "sqlite")
def _sqlite_items(items: _Items, compiler: SQLCompiler, **options: Any) -> str:
    array, *columns = items.clauses
    parts = [f"json_extract(value, '$[{place}]')" for place in range(len(columns))]
    listed = ", ".join(parts) if columns[1:] else "value"
    return f"(SELECT {listed} FROM json_each({compiler.process(array, **options)}))"


@compiles(_Items, "postgresql")
def _postgresql_items(items: _Items, compiler: SQLCompiler, **options: Any) -> str:
    array, *columns = items.clauses
    parts = [f"value ->> {n}" for n in range(len(columns))] if columns[1:] else ["value #>> '{}'"]
    sorts = (column.type.compile(compiler.dialect) for column in columns)
    listed = ", ".join(map("CAST({} AS {})".format, parts, sorts, strict=True))
    return f"(SELECT {listed} FROM json_array_elements({compiler.process(array, **options)}))"


def rows_of(connection: Connection, query: sqlalchemy.Executable) -> Sequence[Any]:
    """The rows of a query, typed so that they can be unpacked."""
    return connection.execute(query).all()


def last_pk(connection: Connection, table: Table) -> int:
    """The number of its newest row, or 0."""
    return connection.scalar(sqlalchemy.select(sqlalchemy.func.max(table.c.pk))) or 0


def insert(connection: Connection, table: Table, rows: Sequence[Values], then: str = "") -> None:
    """All rows name the same columns."""
    if rows:
        names = list(rows[0])
        marks = ", ".join([_mark(connection)] * len(names))
        statement = f'INSERT INTO "{table.name}" ({_listed(names)}) VALUES ({marks}) {then}'
        _execute_many(connection, table, statement, names, rows)


def upsert(
    connection: Connection, table: Table, rows: Sequence[Values], replace: Sequence[str] = ()
) -> None:
    """Insert rows. Where the key exists, replace the named columns and keep the others."""
    key = _listed(column.name for column in table.primary_key)
    settings = ", ".join(f'"{name}" = excluded."{name}"' for name in replace)
    action = f"({key}) DO UPDATE SET {settings}" if replace else "DO NOTHING"
    insert(connection, table, rows, f"ON CONFLICT {action}")


def update_each(connection: Connection, table: Table, changes: Mapping[Any, Values]) -> None:
    """Set columns by primary key, with one statement for each set of columns."""
    (key,), mark = table.primary_key.columns.keys(), _mark(connection)
    batches: dict[tuple[str, ...], list[Values]] = {}
    for identity, values in changes.items():
        batches.setdefault(tuple(values), []).append({key: identity, **values})
    for names, rows in batches.items():
        settings = ", ".join(f'"{name}" = {mark}' for name in names)
        statement = f'UPDATE "{table.name}" SET {settings} WHERE "{key}" = {mark}'
        _execute_many(connection, table, statement, [*names, key], rows)


def _execute_many(
    connection: Connection, table: Table, statement: str, names: list[str], rows: Sequence[Values]
) -> None:
    """By the driver, as SQLAlchemy's handling of each value costs more than storing it."""
    columns = []
    for name in names:
        values, sort = map(itemgetter(name), rows), table.c[name].type
        if convert := sort.dialect_impl(connection.dialect).bind_processor(connection.dialect):
            values = map(convert if isinstance(sort, JSON) else cache(convert), values)
        columns.append(values)
    connection.exec_driver_sql(statement, list(zip(*columns, strict=True)))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _mark(connection: Connection) -> str:
    return "?" if connection.dialect.name == "sqlite" else "%s"
