"""A backup is a ZIP file: the store as a SQLite database, triage.toml, and the agents' scripts."""

import os
import time
import zipfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, func, select

from triage.domain.config import FILE_NAME, Config, load_config, workspace_folder
from triage.domain.errors import InputError
from triage.domain.progress import Progress
from triage.store import count_up, insert, load_state
from triage.store.database import DATABASE_FILE, Database, configured_url
from triage.store.tables import TABLES, decisions, deliveries, state

_ROWS = 2000


def back_up(database: Database, folder: Path, config: Config, to: Path, progress: Progress) -> int:
    """One consistent snapshot, while others go on writing. Returns the number of cases."""
    if to.exists():
        raise InputError(f"{to} exists. Choose another name.")
    if not to.parent.is_dir():
        raise InputError(f"{to.parent} is not a folder.")
    folder = folder.resolve()
    named = {FILE_NAME, *(part for member in config.committee for part in member.files)}
    named.add(config.base_rules or FILE_NAME)
    paths = {(folder / name).resolve() for name in named}
    with TemporaryDirectory(dir=to.parent) as scratch:
        count = _snapshot(database, Path(scratch), progress)
        (packed := Path(scratch) / "backup.zip").touch(mode=0o600)
        progress("Packing", 0, None)
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.write(Path(scratch) / DATABASE_FILE, DATABASE_FILE)
            for path in sorted(p for p in paths if p.is_file() and p.is_relative_to(folder)):
                archive.write(path, path.relative_to(folder))
        with packed.open("rb+") as file:
            os.fsync(file.fileno())
        packed.replace(to)
    return count


def _snapshot(database: Database, folder: Path, progress: Progress) -> int:
    progress("Copying", 0, None)
    if database.sqlite:
        database.copy_file(folder / DATABASE_FILE)
    with closing(Database(folder)) as copy, copy.writing() as target:
        if not database.sqlite:
            with database.reading() as source:
                _copy(source, target, progress)
        return _count(target)


def _count(connection: Connection) -> int:
    return connection.scalar(select(func.count()).select_from(decisions)) or 0


def _renumber(connection: Connection) -> None:
    """Others may hold cursors from after the backup. All decisions are numbered above any such."""
    first = connection.scalar(select(func.min(decisions.c.changed))) or 0
    # No workspace makes a change every microsecond, so the clock is ahead of every cursor.
    shift = max(time.time_ns() // 1000, load_state(connection).cursor + 1) - first
    connection.execute(decisions.update().values(changed=decisions.c.changed + shift))
    count_up(connection, "cursor", shift)
    # A destination may have been told more since, so none is taken to know a case's outcome.
    told = deliveries.update().where(deliveries.c.sent.is_not(None))
    connection.execute(told.values(sent={}))


def restore(backup: Path, given: Path | None, progress: Progress) -> int:
    """Into an empty store, all or nothing. Files that the folder already has are kept."""
    folder = workspace_folder(given)
    with TemporaryDirectory(dir=folder) as scratch:
        try:
            with zipfile.ZipFile(backup) as archive:
                archive.getinfo(DATABASE_FILE)
                unpacked = [Path(archive.extract(name, scratch)) for name in archive.namelist()]
        except (zipfile.BadZipFile, KeyError, FileNotFoundError, IsADirectoryError) as error:
            raise InputError(f"{backup}: not a whole Grayzone backup ({error})") from None
        dismissal = load_config(Path(scratch) / FILE_NAME).task.dismissal
        with (
            closing(Database(Path(scratch), dismissal=dismissal)) as copy,
            closing(Database(folder, configured_url(), dismissal=dismissal)) as database,
            copy.reading() as source,
            database.writing() as target,
        ):
            if any(target.execute(select(t).limit(1)).first() for t in TABLES if t is not state):
                raise InputError(f"{database.name} is not empty. Restore into a new workspace.")
            _copy(source, target, progress)
            _renumber(target)
            count = _count(target)
            _place(unpacked, Path(scratch), folder)
    return count


def _place(unpacked: Iterable[Path], scratch: Path, folder: Path) -> None:
    for path in unpacked:
        home = folder / path.relative_to(scratch)
        if path.is_file() and path.name != DATABASE_FILE and not home.exists():
            home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.chmod(0o600 if path.name == FILE_NAME else 0o700)
            path.replace(home)


def _copy(source: Connection, target: Connection, progress: Progress) -> None:
    target.execute(state.delete())
    for table in TABLES:
        done = 0
        for rows in source.execute(select(table).execution_options(yield_per=_ROWS)).partitions():
            insert(target, table, [row._asdict() for row in rows])
            progress(f"Copying {table.name}", done := done + len(rows), None)
        if target.dialect.name == "postgresql" and (key := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, key.name)
            target.execute(select(func.setval(sequence, func.max(key))))
