"""Reads a stored original again. An earlier version, or other settings, may have read it first."""

from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from triage.cases.case_maker import CaseMaker, Setup, digest_of, flat_text
from triage.cases.items import PARTS, Incoming
from triage.cases.paths import EMPTY_CELL, first_text
from triage.cases.record import Record, Rejection
from triage.cases.survey import Survey
from triage.domain.errors import InputError
from triage.domain.fields import Field, flatten, path_name
from triage.domain.source import Source
from triage.domain.task import Task


class Fingerprint(NamedTuple):
    """A record's evidence, whichever fields are taken for its id, title and time."""

    digest: str
    is_open: bool

    def repeats(self, stored: Fingerprint) -> bool:
        """Closing an alert does not change it. Opening may, as the status could be a port's."""
        return self.digest == stored.digest and stored.is_open >= self.is_open


class Rereader:
    def __init__(self, task: Task, own_sources: tuple[Source, ...]) -> None:
        # Any order of day and month will do: the time of a stored case is never replaced.
        self._maker = CaseMaker(Setup(task, own_sources, labels=True), Survey(), lambda: True)
        self._sources = self._maker.sources

    def read(self, original: str) -> Incoming | None:
        return self._item(*self._opened(original))

    def fingerprint(self, original: str) -> Fingerprint:
        try:
            content, doubtful = self._maker.hider.split(*self._opened(original))
        except InputError:
            return Fingerprint(digest_of(original), False)
        status = [field for field in doubtful if path_name(field[0]) == "status"]
        fields = flatten(content, numbered=True) + [f for f in doubtful if f not in status]
        return Fingerprint(
            digest_of(sorted(field for field in fields if field[1] != EMPTY_CELL)),
            any(text.lower() != "closed" for _, text in status),
        )

    def as_flat_text(self, original: str) -> str | None:
        """What stays the same between JSON and CSV, and among the spellings of a time."""
        if (item := self.read(original)) is None:
            return None
        case = item.case
        fields = [*flat_text(case.content), *sorted(case.set_aside)]
        stated_id = item.taken.paths[PARTS.index("id")] and case.id
        filled = [field for field in fields if field[1] != EMPTY_CELL]
        return digest_of([stated_id, case.title, case.time, filled])

    def keeps_id(self, original: str, case_id: str) -> bool:
        """Whether its source gives the record this id, and it has no other to be taken instead."""
        record, source = self._opened(original)
        stated = first_text(record, source.id + self._sources.plain.id)[1]
        others = {text for _, text, _ in self._maker.naming(record, source).ids()}
        return stated == case_id and others == {case_id}

    def set_aside(self, original: dict[str, Any], content: dict[str, Any]) -> list[Field]:
        item = self._item(original, self._sources.product_of(original) or self._sources.plain)
        if item is None:
            return []
        lacking = Counter(item.case.fields) - Counter(flatten(content))
        return [*item.case.set_aside, *lacking.elements()]

    def _item(self, record: dict[str, Any], source: Source) -> Incoming | None:
        with suppress(InputError):
            if isinstance(item := self._maker.item(record, source), Incoming):
                return item
        return None

    def _opened(self, original: str) -> tuple[dict[str, Any], Source]:
        """A wrapper around one alert may have been stored whole."""
        record = orjson.loads(original)
        found = list(self._sources.open([Record("", record)]))
        if len(found) == 1 and not isinstance(found[0], Rejection):
            return found[0][1].values, found[0][0]
        return record, self._sources.plain
