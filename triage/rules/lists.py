"""`Workspace.lists`: the organisation's named lists and tables."""

import builtins
import re
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime

import orjson
from sqlalchemy import Connection, func, select

from memory.conditions import lists_in
from memory.digest import digest
from memory.lists import NamedList
from triage.cases.records import Input, name_of
from triage.domain.decision import Move
from triage.domain.errors import InputError
from triage.domain.fields import storable
from triage.domain.people import acting
from triage.domain.rule import Rule
from triage.domain.wording import some_of
from triage.pipeline.decide import watching
from triage.pipeline.learn import learn
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.preview import name_moves, preview
from triage.pipeline.rules_in_force import scan
from triage.rules.guard import attacks_among
from triage.rules.list_files import read_list
from triage.store import insert
from triage.store.changes import record_change
from triage.store.decisions import load_decisions
from triage.store.lists import IS_CURRENT, current_lists
from triage.store.rules import current_rules
from triage.store.tables import IS_ESCALATED, decisions, list_versions


@dataclass(frozen=True)
class ListRecord:
    name: str
    version: int
    entries: int
    columns: list[str]
    file: str
    author: str
    override: str | None
    written_at: datetime


_VERSIONS = select(*(list_versions.c[part.name] for part in fields(ListRecord))).order_by(
    *list_versions.primary_key
)


@dataclass(frozen=True)
class ListChange:
    name: str
    version: int
    entries: int
    added: int
    removed: int
    dismissed_attacks: list[str] = field(default_factory=list)
    """Labelled or escalated ones that dismissing rules come to match. That takes an override."""
    moves: list[Move] = field(default_factory=list)


class Lists:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def import_file(
        self,
        name: str,
        given: Input,
        *,
        override: str | None = None,
        author: str | None = None,
        dry_run: bool = False,
    ) -> ListChange:
        """The file becomes the list's next version, in place of all its entries."""
        name = _checked(name)
        listed, about = read_list(given, name), (storable(name_of(given)), acting(author))
        if not dry_run:
            return self._write(name, listed, *about, (override or "").strip() or None)
        found = preview(
            self._pipeline, lambda: self._write(name, listed, *about, "insisted on"), False
        )
        return replace(found.result, moves=found.moves)

    def remove(self, name: str, *, author: str | None = None) -> ListChange:
        self.rows(name := _checked(name))
        return self._write(name, NamedList([], []), "", acting(author), None)

    def _write(
        self, name: str, listed: NamedList, file: str, author: str, override: str | None
    ) -> ListChange:
        pipeline = self._pipeline
        learn(pipeline)
        with watching() as moved:
            with pipeline.changing() as connection:
                pipeline.settle(connection)
                users = [
                    r for r in current_rules(connection).values() if r.in_force and name in r.lists
                ]
                _check_users(name, listed, users)
                before = self._dismissed(connection, users)
                change = _append(
                    connection, name, listed, {"file": file, "author": author, "override": override}
                )
                after = self._dismissed(connection, users)
                attacks = sorted(after.keys() - before.keys())
                if attacks and not override:
                    sorts = " and ".join(sorted({after[id] for id in attacks}))
                    raise InputError(
                        f"With this list, rules would dismiss {sorts} attacks "
                        f"({some_of(attacks)}). "
                        "Nothing was stored. To insist, give an override with your reason."
                    )
            learn(pipeline)
        return replace(change, dismissed_attacks=attacks, moves=name_moves(pipeline, moved))

    def _dismissed(self, connection: Connection, rules: builtins.list[Rule]) -> dict[str, str]:
        """By id, the attacks that these would dismiss: each `labelled` or `escalated`."""
        config = self._pipeline.config
        dismissing = [rule for rule in rules if rule.dismisses(config.task)]
        labelled = [
            pk for r in dismissing for pk in scan(connection, r, config, decisions.c.label_pk > 0)
        ]
        # A rule's override was given in sight of the list as it was then.
        overriding = (rule for rule in dismissing if rule.override)
        escalated = [pk for r in overriding for pk in scan(connection, r, config, IS_ESCALATED)]
        found = {d.id: "escalated" for d in load_decisions(connection, escalated).values()}
        return found | dict.fromkeys(attacks_among(connection, config, labelled), "labelled")

    def list(self) -> builtins.list[ListRecord]:
        with self._pipeline.database.reading() as connection:
            query = _VERSIONS.where(IS_CURRENT, list_versions.c.entries > 0)
            return [ListRecord(*row) for row in connection.execute(query)]

    def history(self, name: str) -> builtins.list[ListRecord]:
        with self._pipeline.database.reading() as connection:
            query = _VERSIONS.where(list_versions.c.name == _checked(name))
            if found := [ListRecord(*row) for row in connection.execute(query)]:
                return found
        raise _unknown(name)

    def rows(self, name: str, version: int | None = None) -> builtins.list[dict[str, str]]:
        which = IS_CURRENT if version is None else list_versions.c.version == version
        query = select(*list_versions.c["columns", "rows"]).where(
            which, list_versions.c.name == _checked(name)
        )
        with self._pipeline.database.reading() as connection:
            columns, rows = connection.execute(query).first() or ((), ())
        if not rows:
            raise _unknown(name if version is None else f"{name}, version {version}")
        return [dict(zip(columns, row, strict=True)) for row in rows]


def _checked(name: str) -> str:
    if not re.fullmatch(r"@?[\w-]{1,60}", name):
        raise InputError(f"The name {name[:80]!r} may hold up to 60 letters, digits, '_' and '-'.")
    return name.removeprefix("@").lower()


def _unknown(name: str) -> InputError:
    return InputError(f"There is no list {name}. `triage lists list` shows them all.")


def _check_users(name: str, listed: NamedList, rules: list[Rule]) -> None:
    for rule in rules:
        for used, column in lists_in(rule.when or ""):
            if used == name and (not listed.rows or (column and listed.column(column) is None)):
                what = f"the column {column!r} of @{name}" if listed.rows else f"@{name}"
                raise InputError(f"Rule {rule.id} needs {what}. Edit or retire it first.")


def _append(
    connection: Connection, name: str, listed: NamedList, about: dict[str, str | None]
) -> ListChange:
    newest = select(func.max(list_versions.c.version)).where(list_versions.c.name == name)
    version, old = connection.scalar(newest) or 0, current_lists(connection, [name]).get(name)
    before, now = (
        {(*side.columns, *row) for row in side.rows} if side else set() for side in (old, listed)
    )
    if before != now:
        content = {"columns": listed.columns, "rows": listed.rows}
        row = {"name": name, "version": (version := version + 1), "entries": len(now), **content}
        row |= {
            "fingerprint": digest(orjson.dumps(content).decode()),
            "written_at": datetime.now(UTC),
        }
        insert(connection, list_versions, [row | about])
        record_change(connection, "lists", [name])
    return ListChange(name, version, len(now), len(now - before), len(before - now))
