"""Turns one file's records into cases."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from hashlib import blake2b
from typing import Any

import orjson

from triage.cases import guessing
from triage.cases.dispositions import disposition_of
from triage.cases.hiding import Hider
from triage.cases.items import Hints, Incoming, Skipped, Taken, Unread
from triage.cases.naming import DayOrder, Naming
from triage.cases.paths import as_written, remove, texts_at
from triage.cases.record import MAX_DEPTH, MAX_RECORD_CHARS, Piece, Rejection
from triage.cases.sources import Opened, holds, sources_of
from triage.cases.survey import Survey
from triage.cases.times import AmbiguousDate, day_comes_first
from triage.domain.case import Case
from triage.domain.errors import InputError
from triage.domain.fields import Field, flatten, path_name
from triage.domain.source import Source
from triage.domain.task import Task

_MAX_ID_CHARS, _MAX_QUOTED_CHARS = 600, 60


@dataclass(frozen=True)
class Setup:
    """All that decides how records are read. It is sent to other processes."""

    task: Task
    own_sources: tuple[Source, ...]
    source_name: str | None = None
    labels: bool = False
    hints: Hints = field(default_factory=Hints)


def digest_of(value: Any) -> str:
    return blake2b(orjson.dumps(value, option=orjson.OPT_SORT_KEYS), digest_size=16).hexdigest()


def flat_text(content: dict[str, Any]) -> list[Field]:
    """In an order that keeps the order of a list's items, and which values each item pairs."""
    return sorted(flatten(content, numbered=True))


class CaseMaker:
    def __init__(self, setup: Setup, survey: Survey, day_first: DayOrder) -> None:
        """`day_first` is asked only about a date in doubt."""
        self._setup, self._survey, self._day_first = setup, survey, day_first
        self.sources = sources_of(setup.own_sources)
        self.hider = Hider(self.sources, setup.task)
        self._hinted = cache(self._with_hints)
        self._written: dict[tuple[str, ...], Taken] = {}

    def items(self, pieces: Iterable[Piece]) -> Iterator[Incoming | Skipped | Rejection]:
        return self.items_of(self.sources.open(pieces))

    def items_of(self, opened: Iterable[Opened]) -> Iterator[Incoming | Skipped | Rejection]:
        for found in opened:
            if isinstance(found, Rejection):
                yield found
                continue
            source, record = found
            try:
                yield self.item(record.values, source)
            except AmbiguousDate as error:
                cause = "may be day first or month first; give --day-first or --month-first"
                yield Rejection(record.place, f"{str(error)!r} {cause}, or write it as 2027-01-31")
            except InputError as error:
                yield Rejection(record.place, str(error))

    def day_orders(self, opened: Iterable[Opened]) -> set[bool]:
        """What these records' dates prove about whether the day comes first."""
        orders: set[bool | None] = set()
        for source, (_, record, *_) in (one for one in opened if not isinstance(one, Rejection)):
            texts = [date.text for date in self.naming(record, self._hinted(source)).dates()]
            texts += (text for path in source.updated for text in texts_at(record, path))
            orders.update(map(day_comes_first, texts))
        return {order for order in orders if order is not None}

    def naming(self, record: dict[str, Any], source: Source) -> Naming:
        return Naming(record, record, source, self.sources, self._survey)

    def _with_hints(self, source: Source) -> Source:
        named = {part: (path_name(path),) for part, path in self._setup.hints.fields.items()}
        first = {part: path + getattr(source, part) for part, path in named.items()}
        if "label" in named:
            first["hide"] = named["label"] + source.hide
        return source.model_copy(update=first) if first else source

    def item(self, record: dict[str, Any], source: Source) -> Incoming | Skipped:
        if source.skip and any(holds(test, record) for test in source.skip):
            return Skipped()
        setup = self._setup
        if setup.hints.fields:
            source = self._hinted(source)
        try:
            original = orjson.dumps(record)
        except orjson.JSONEncodeError:
            raise InputError(f"nested more than {MAX_DEPTH} levels deep") from None
        if len(original) > MAX_RECORD_CHARS:
            raise InputError(f"the record is over {MAX_RECORD_CHARS >> 20} MB")
        content, set_aside = self.hider.split(record, source)
        naming = Naming(record, content, source, self.sources, self._survey)
        id_path, case_id, sure = naming.id(named="id" in setup.hints.fields)
        time_path, time, time_rank = naming.time(self._day_first)
        severity_path, severity = naming.severity()
        title_path, title, guessed = naming.title(looks_like_an_alert=bool(time and severity))
        if len(case_id) > _MAX_ID_CHARS:
            raise InputError(f"the id is over {_MAX_ID_CHARS} characters")
        # What only may be an id may be evidence.
        if sure:
            remove(content, id_path)
        # A title under another name stays, so that rules can test it by that name.
        if title_path == "title":
            remove(content, title_path)
        if time_rank < 0:
            remove(content, time_path)
        if not title and not flatten(content):
            raise InputError("the record holds nothing to judge")
        # What was guessed is hashed as the field it is: another file might lead to another guess.
        stated = ["" if guessed else title, time if time_rank < 0 else None]
        if case_id and source.recognise:
            # Five times as fast. Intake compares flat text when it meets the id again.
            content_hash = digest_of([*stated, content, set_aside])
        else:
            # As flat text, so that one record is the same case in JSON and in CSV.
            firing = [(path, text) for path in source.occurrence for text in texts_at(record, path)]
            content_hash = digest_of([*stated, flat_text(content) + set_aside + firing])
        if 0 <= time_rank < guessing.BY_VALUE:
            remove(content, time_path)
        case = Case(
            case_id or content_hash[:16],
            setup.source_name or source.name,
            title,
            time,
            content,
            content_hash,
            severity=severity,
            set_aside=set_aside,
        )
        disposition = (
            disposition_of(record, content, source, setup.task, self._day_first)
            if setup.labels
            else None
        )
        taken = self._taken(record, (id_path, title_path, time_path, severity_path), naming.unread)
        return Incoming(case, original, disposition, sure and source.revisions, taken)

    def _taken(self, record: dict[str, Any], paths: tuple[str, ...], unread: list[Unread]) -> Taken:
        if (taken := self._written.get(paths)) is None:
            taken = Taken(tuple(path and as_written(record, path) for path in paths))
            self._written[paths] = taken
        if not unread:
            return taken
        quoted = (
            Unread(u.part, as_written(record, u.path), u.text[:_MAX_QUOTED_CHARS]) for u in unread
        )
        return taken._replace(unread=tuple(quoted))
