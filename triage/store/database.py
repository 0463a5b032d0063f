"""Connections, transactions and migrations."""

import os
import re
import sqlite3
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, cast

import orjson
from filelock import FileLock, Timeout
from sqlalchemy import (
    URL,
    Column,
    Connection,
    MetaData,
    String,
    Table,
    create_engine,
    event,
    inspect,
    select,
)
from sqlalchemy.exc import ArgumentError, DBAPIError
lazy from alembic import command, config

from triage.domain.errors import InputError, TriageError
from triage.store.tables import TABLES, add_postgresql_options, state

DATABASE_FILE = "triage.db"
MIGRATIONS = Path(__file__).with_name("migrations")
_WRITE_LOCK, _RUN_LOCK = 0x677A, 0x677B
_BUSY_MILLISECONDS = 120_000
# Behind PgBouncer, the next transaction may get a connection that lacks a prepared statement.
UNPREPARED = {"prepare_threshold": None}

_VERSION = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def configured_url() -> str | None:
    """Hosting services spell it `postgres://`, and name no driver."""
    url = os.environ.get("TRIAGE_DATABASE_URL", "").strip()
    return re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", url) or None


class Database:
    def __init__(
        self, folder: Path, url: str | None = None, durable: bool = False, dismissal: str = ""
    ) -> None:
        """If `durable`, SQLite too keeps each commit through a power cut, not only a crash.

        A migration needs the task's `dismissal`, to tell which verdicts are attacks.
        """
        self._folder, self._dismissal = folder.resolve(), dismissal
        path = folder.resolve() / DATABASE_FILE
        if url is None and not path.exists():
            # Created here so that it is private; SQLite gives its side files the same mode.
            path.touch(mode=0o600)
        try:
            self.engine = create_engine(
                url or URL.create("sqlite", database=str(path)),
                json_serializer=lambda value: orjson.dumps(value, default=list).decode(),
                json_deserializer=orjson.loads,
                hide_parameters=True,
                max_overflow=-1,
                pool_pre_ping=url is not None,
                connect_args=UNPREPARED if url and "+psycopg:" in url else {},
            )
        except ArgumentError, ValueError:
            raise InputError(
                "TRIAGE_DATABASE_URL is not like postgresql://user@host/name."
            ) from None
        except ImportError:
            remedy = "In Grayzone's folder, run: pip install '.[postgres]'"
            raise InputError(f"TRIAGE_DATABASE_URL needs the driver psycopg. {remedy}") from None
        self.name = str(self.engine.url.difference_update_query(["password", "sslpassword"]))
        self.sqlite = self.engine.dialect.name == "sqlite"
        self._turnstile = FileLock(self._folder / "write.lock", mode=0o600, poll_interval=0.003)
        self._thread = threading.local()
        self.shared = url is not None
        """Whether other folders may use it too."""
        if self.sqlite:
            event.listen(self.engine, "connect", partial(_configure_sqlite, durable))
        self._prepare()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A consistent snapshot, which never waits for a writer."""
        if self.rehearsing:
            yield self._thread.rehearsal
            return
        begin = "BEGIN" if self.sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        with self._transaction(begin) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that holds the one write lock from the start, so its reads stay true."""
        if self.rehearsing:
            yield self._thread.rehearsal
            return
        begin = "BEGIN IMMEDIATE" if self.sqlite else f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})"
        with ExitStack() as stack:
            # SQLite has no queue of writers, so a busy one would starve the others.
            with self._turnstile if self.sqlite else nullcontext():
                connection = stack.enter_context(self._transaction(begin))
            yield connection

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """All that this thread does meanwhile is one transaction, which is then rolled back."""
        outer = getattr(self._thread, "rehearsal", None)
        with self.writing() as connection:
            point, self._thread.rehearsal = connection.begin_nested(), connection
            try:
                yield
            finally:
                self._thread.rehearsal = outer
                point.rollback()

    @property
    def rehearsing(self) -> bool:
        return getattr(self._thread, "rehearsal", None) is not None

    def others_wait(self, connection: Connection) -> bool:
        """Whether another writer waits for this transaction to end."""
        if self.rehearsing:
            return False
        if not self.sqlite:
            waiters = f"SELECT 1 FROM pg_locks WHERE objid = {_WRITE_LOCK} AND NOT granted"
            return connection.exec_driver_sql(waiters).first() is not None
        try:
            with self._turnstile.acquire(blocking=False):
                return False
        except Timeout:
            return True

    @contextmanager
    def voting(self, shared: bool) -> Iterator[None]:
        """Held while members are asked, so that no call is paid for twice. Workers share it."""
        if self.sqlite:
            with FileLock(self._folder / "run.lock", mode=0o600):
                yield
            return
        # A transaction's lock, as PgBouncer would hand a session's lock on to another client.
        with self._transaction(
            "SET LOCAL idle_in_transaction_session_timeout = 0",
            f"SELECT pg_advisory_xact_lock{'_shared' * shared}({_RUN_LOCK})",
        ):
            yield

    @contextmanager
    def _transaction(self, *opening: str) -> Iterator[Connection]:
        with self._failures(), self.engine.begin() as connection:
            for statement in opening:
                connection.exec_driver_sql(statement)
            yield connection

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            # PostgreSQL's further lines quote the data.
            cause = str(error.orig).partition("\n")[0]
            raise TriageError(f"The database {self.name} failed: {cause}") from error

    def copy_file(self, to: Path) -> None:
        """Of SQLite: a snapshot, page by page."""
        with self.reading() as connection, closing(sqlite3.connect(to)) as copy:
            copy.execute("PRAGMA synchronous=OFF")
            cast(sqlite3.Connection, connection.connection.driver_connection).backup(copy)

    def close(self) -> None:
        self.engine.dispose()

    def _prepare(self) -> None:
        known = sorted(path.name[1:5] for path in (MIGRATIONS / "versions").glob("v*.py"))
        with self.reading() as connection:
            current = _version(connection)
        if current is None:
            # A new store needs no history, and Alembic is slow to import.
            with self.writing() as connection:
                if (current := _version(connection)) is None:
                    if not self.sqlite:
                        add_postgresql_options()
                    state.metadata.create_all(connection, tables=TABLES)
                    connection.execute(
                        state.insert(), {"pk": 1, "cursor": 0, "label_changes": 0, "revised": 0}
                    )
                    _VERSION.create(connection)
                    connection.execute(_VERSION.insert(), {"version_num": (current := known[-1])})
        if current not in known:
            raise TriageError("This workspace was written by a newer Grayzone. Please upgrade.")
        if current != known[-1]:
            self.migrate()

    def migrate(self) -> None:
        settings = config.Config()
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        # Batch mode rebuilds a SQLite table, which foreign keys would obstruct.
        unchecked = self._transaction("PRAGMA foreign_keys=OFF", "BEGIN IMMEDIATE")
        with unchecked if self.sqlite else self.writing() as connection:
            settings.attributes.update(connection=connection, dismissal=self._dismissal)
            command.upgrade(settings, "head")
        self.engine.dispose()


def _version(connection: Connection) -> str | None:
    return (
        connection.scalar(select(_VERSION))
        if inspect(connection).has_table(_VERSION.name)
        else None
    )


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _configure_sqlite(durable: bool, connection: Any, _record: Any) -> None:
    connection.isolation_level = None
    connection.create_function("has_folded", 2, lambda text, word: word in folded(text))
    for pragma in (
        f"busy_timeout={_BUSY_MILLISECONDS}",
        "page_size=8192",
        "journal_mode=WAL",
        "wal_autocheckpoint=16384",
        "journal_size_limit=134217728",
        f"synchronous={'FULL' if durable else 'NORMAL'}",
        "foreign_keys=ON",
        "cache_size=-65536",
    ):
        connection.execute(f"PRAGMA {pragma}")
