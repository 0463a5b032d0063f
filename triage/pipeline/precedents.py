"""The one cache of precedents. It loads a kind when first needed, and then only new labels."""

import threading
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, select

from memory.pattern import Pattern
from memory.precedents import Precedent, Precedents
from memory.recurrence import Recalled, recall
from triage.store import Row, among, load_state, rows_of
from triage.store.labels import newest_label
from triage.store.rules import times_written
from triage.store.tables import decisions, labels, patterns

PATTERN_COLUMNS = tuple(
    patterns.c["key", "kind", "command", "layout", "set_aside", "terms", "tokens"]
)
LABELLED = (
    select(
        *PATTERN_COLUMNS,
        *decisions.c["case_pk", "precedent", "label_pk"],
        *labels.c["related", "given_at"],
    )
    .select_from(decisions)
    .join(patterns, patterns.c.key == decisions.c.pattern)
    .join(labels, labels.c.pk == decisions.c.label_pk)
    .order_by(decisions.c.label_pk)
)
_MAX_REMEMBERED = 20_000

# One object for each labelled pattern, so that what is computed from it is computed once.
_labelled_pattern = lru_cache(maxsize=1 << 15)(Pattern)


def pattern_from(row: Row) -> Pattern:
    """The row begins with `PATTERN_COLUMNS`."""
    return Pattern(*row[: len(PATTERN_COLUMNS)])


def load_patterns(connection: Connection, keys: Collection[str]) -> dict[str, Pattern]:
    query = select(*PATTERN_COLUMNS)
    return {
        row[0]: Pattern(*row)
        for row in rows_of(connection, query.where(among(patterns.c.key, keys)))
    }


def load_precedents(connection: Connection, query: Select[*tuple[Any, ...]]) -> Iterator[Precedent]:
    """`query` narrows `LABELLED`."""
    written = times_written(connection)
    for *pattern, case, verdict, order, related, given_at in connection.execute(query):
        moment = given_at.timestamp()
        seen = bisect_right(written, moment)
        yield Precedent(case, verdict, order, _labelled_pattern(*pattern), related, moment, seen)


class PrecedentCache:
    """Take `lock` before a transaction begins: a writer puts in what is not yet committed."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.forget()

    def forget(self) -> None:
        self.version: tuple[int, int] | None = None
        """The count of revisions, and the newest label."""
        self.everything: list[Precedent] | None = None
        """Once all are loaded. It is another list after each revision."""
        self._kinds: dict[str, Precedents] = {}
        self._commands: dict[str | None, list[Precedent]] = {}
        self._recalled: dict[str, dict[Hashable, Recalled]] = defaultdict(dict)
        self._incidental: frozenset[int] = frozenset()

    def update(self, connection: Connection, dismissal: str) -> None:
        state, newest = load_state(connection), newest_label(connection)
        if self.version is None or self.version[0] != state.revised:
            self.forget()
        elif newest > self.version[1] and (self._kinds or self.everything is not None):
            for precedent in self._load(connection, decisions.c.label_pk > self.version[1]):
                self._put(precedent)
        self.version, self._dismissal = (state.revised, newest), dismissal
        incidental = frozenset((state.calibration or {}).get("incidental", ()))
        if incidental != self._incidental:
            self._incidental = incidental
            self._recalled.clear()

    def _load(self, connection: Connection, which: ColumnElement[bool]) -> Iterator[Precedent]:
        return load_precedents(connection, LABELLED.where(which))

    def _put(self, precedent: Precedent) -> None:
        kind, command = precedent.pattern.kind, precedent.pattern.command
        if self.everything is not None:
            self.everything.append(precedent)
            if kind not in self._kinds:
                self._kinds[kind] = Precedents(self._dismissal)
        if kind in self._kinds:
            self._kinds[kind].put(precedent)
            self._recalled.pop(kind, None)
        if command in self._commands:
            self._commands[command].insert(0, precedent)
            self._recalled.clear()

    def need(self, connection: Connection, wanted: Collection[tuple[str, str | None]]) -> None:
        """Load these kinds and commands, after `update`."""
        if kinds := {kind for kind, _ in wanted} - self._kinds.keys():
            self._kinds |= {kind: Precedents(self._dismissal) for kind in kinds}
            for precedent in self._labelled_among(connection, patterns.c.kind, kinds):
                self._kinds[precedent.pattern.kind].put(precedent)
        if commands := {name for _, name in wanted if name} - self._commands.keys():
            self._commands |= {command: [] for command in commands}
            for precedent in self._labelled_among(connection, patterns.c.command, commands):
                self._commands[precedent.pattern.command].insert(0, precedent)

    def _labelled_among(
        self, connection: Connection, column: ColumnElement[str], names: set[str]
    ) -> Iterator[Precedent]:
        return (
            self._load(connection, among(column, names))
            if self.version and self.version[1]
            else iter(())
        )

    def need_all(self, connection: Connection) -> list[Precedent]:
        if self.everything is None:
            self.everything, self._kinds, self._commands = [], {}, {}
            for precedent in self._load(connection, decisions.c.label_pk > 0):
                self._put(precedent)
        return self.everything

    def has_any(self, kind: str, command: str | None) -> bool:
        return bool(self._kinds[kind].patterns or self._commands.get(command))

    def records(self) -> Callable[[Pattern], list[Precedent]]:
        """After `need_all`. It goes on answering for these labels if the cache is emptied."""
        kinds = self._kinds
        return lambda pattern: kinds[pattern.kind].record(pattern.key)

    def recall(self, pattern: Pattern) -> Recalled:
        kind, remembered = self._kinds[pattern.kind], self._recalled[pattern.kind]
        kind.index()
        if (found := remembered.get(seen := kind.as_seen(pattern))) is None:
            if len(remembered) > _MAX_REMEMBERED:
                remembered.clear()
            same_command = self._commands.get(pattern.command, ())
            found = remembered[seen] = recall(pattern, kind, same_command, self._incidental)
        return found

    def recall_all(
        self, connection: Connection, dismissal: str, wanted: Collection[Pattern]
    ) -> dict[str, Recalled]:
        self.update(connection, dismissal)
        self.need(connection, {(pattern.kind, pattern.command) for pattern in wanted})
        return {pattern.key: self.recall(pattern) for pattern in wanted}
