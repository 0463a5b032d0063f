"""Results go to stdout, messages and progress to stderr. Text from cases and models stays inert."""

import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, Any
lazy from shutil import copyfileobj
lazy from tempfile import TemporaryFile

import typer
lazy import orjson
lazy from rich.console import Console
lazy from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
lazy from rich.table import Table

from triage.domain.errors import InputError
from triage.domain.wording import inert, one_line, some_of
lazy from triage.cases.records import Input, Upload
lazy from triage.domain.config import named_folder
lazy from triage.domain.decision import Move, grouped
lazy from triage.store.database import configured_url
lazy from triage.workspace import Workspace

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_MAX_PROBLEMS_SHOWN = 20
_LOG_EVERY_SECONDS = 10
_PIPE_WIDTH = 200
# In UTF-8, the control characters and marks of direction that JSON lets stand.
_RAW_CONTROL = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]")


@cache
def _console(stderr: bool) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    return console


def say(message: object, style: str | None = None) -> None:
    _console(True).print(inert(message), style=style, soft_wrap=True)


def show(result: object = "", style: str | None = None) -> None:
    _console(False).print(inert(result), style=style, soft_wrap=True)


def confirmed(unattended: bool) -> bool:
    """Asks a person at a terminal. Elsewhere, the answer is `unattended`."""
    return typer.confirm("Go ahead?", err=True) if sys.stdin.isatty() else unattended


def show_table(headings: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False, show_header=headings is not None)
    rows = list(rows)
    for heading in headings or [""] * len(rows[0] if rows else ()):
        table.add_column(inert(heading), overflow="fold")
    for row in rows:
        table.add_row(*map(inert, row))
    _console(False).print(table)


def json_bytes(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def show_json(value: Any) -> None:
    escaped = _RAW_CONTROL.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), json_bytes(value))
    sys.stdout.buffer.write(escaped)


def say_problems(
    problems: Sequence[object], total: int | None = None, limit: int = _MAX_PROBLEMS_SHOWN
) -> None:
    for problem in problems[:limit]:
        say(one_line(problem), style="yellow")
    if (more := (total or len(problems)) - limit) > 0:
        say(f"... and {more} more.", style="yellow")


def some(ids: Sequence[object]) -> str:
    return some_of(list(map(one_line, ids)), _MAX_PROBLEMS_SHOWN)


def show_moves(moves: Sequence[Move]) -> None:
    if moves:
        rows = ((line, len(ids), some(ids)) for line, ids in grouped(moves).items())
        show_table(["Move", "Cases", "Ids"], rows)


def given(path: Path) -> Input:
    """A file named on the command line, where `-` is stdin."""
    if str(path) != "-":
        return path

    copy = TemporaryFile()  # noqa: SIM115
    copyfileobj(sys.stdin.buffer, copy)
    return Upload("stdin", copy)


class _ProgressDisplay:
    """A bar on a terminal; in a log, a line now and then."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._logged = time.monotonic()

    def __call__(self, step: str, done: int, total: int | None) -> None:
        if not sys.stderr.isatty():
            if time.monotonic() - self._logged > _LOG_EVERY_SECONDS:
                self._logged = time.monotonic()
                say(f"{step}: {done:,}" + (f" of {total:,}" if total else ""))
            return
        if self._bar is None:
            columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
            self._bar = Progress(
                *columns, console=_console(True), transient=True, redirect_stdout=False
            )
            self._bar.start()
        if [task.description for task in self._bar.tasks] != [step]:
            for task in self._bar.task_ids:
                self._bar.remove_task(task)
            self._bar.add_task(step, total=total)
        self._bar.update(self._bar.task_ids[0], completed=done, total=total)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


def progress_shown() -> closing[_ProgressDisplay]:
    return closing(_ProgressDisplay())


class _Said(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def opened(context: typer.Context, existing: bool = False) -> Iterator[Workspace]:
    """The workspace, with progress on show. Print results after the block."""
    # In the wrong folder, an empty answer would say that no attack waits.
    if existing and not (folder := named_folder(context.obj)).exists() and not configured_url():
        raise InputError(
            f"There is no workspace at {folder.resolve()}. Name one with --workspace, "
            "or make one with `triage init`."
        )
    for logger in map(logging.getLogger, ("triage.committee.network", "triage.workspace")):
        logger.handlers, logger.propagate = [_Said()], False
        logger.setLevel(logging.INFO)
    with progress_shown() as progress:
        workspace = Workspace(context.obj, progress)
        yield workspace
        if notice := workspace.config_notice:
            say(notice, style="yellow")
