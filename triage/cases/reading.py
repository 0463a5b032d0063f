"""Turns records into cases: finds the id, time and title, and keeps the original."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from hashlib import blake2b
from typing import Any

import orjson

from triage.cases.case import DEFAULT_SOURCE, Case
from triage.cases.dispositions import evidence_only
from triage.cases.fields import find_key, flatten, storable, text_of
from triage.cases.record import MAX_RECORD_CHARS
from triage.cases.records import Input, Record, Rejection, name_of, read_records
from triage.cases.times import AmbiguousDate, day_comes_first, read_time
from triage.errors import InputError
from triage.task import Task

ID_NAMES = ("id", "caseid", "alertid", "reviewid", "uuid")
_TITLE_NAMES = ("title", "alertname", "rulename", "signature", "displayname", "rule", "subject")
_TIME_NAMES = ("time", "timestamp", "datetime", "eventtime", "createdat", "created", "date")
_MAX_ID_CHARS = 600


@dataclass(frozen=True)
class Incoming:
    case: Case
    original: bytes


def read_cases(given: Input, source: str, task: Task) -> Iterator[Incoming | Rejection]:
    if isinstance(given, Iterator):
        given = list(given)

    @cache
    def day_first() -> bool | None:
        """The order of day and month, as the file's other dates show it."""
        records = (record for record in read_records(given) if isinstance(record, Record))
        orders = {day_comes_first(text_of(record.values, *_TIME_NAMES)) for record in records}
        return (orders - {None}).pop() if len(orders - {None}) == 1 else None

    for record in read_records(given):
        if isinstance(record, Rejection):
            yield record
            continue
        try:
            try:
                yield case_of(record.values, source, task)
            except AmbiguousDate:
                yield case_of(record.values, source, task, day_first())
        except AmbiguousDate as error:
            cause = f"{str(error)!r} may be day first or month first; write dates as 2027-01-31"
            yield Rejection(record.place, cause)
        except InputError as error:
            yield Rejection(record.place, str(error))


def read_all_cases(given: Input, task: Task) -> Iterator[Incoming]:
    """For measurements, which any fault stops: a figure from part of a file would mislead."""
    seen: dict[str, str] = {}
    for item in read_cases(given, DEFAULT_SOURCE, task):
        if isinstance(item, Rejection):
            raise InputError(str(item))
        if item.case.id not in seen:
            seen[item.case.id] = item.case.content_hash
            yield item
        elif seen[item.case.id] != item.case.content_hash:
            raise InputError(f"{name_of(given)}: two different cases have the id {item.case.id!r}")
    if not seen:
        raise InputError(f"{name_of(given)}: no cases")


def case_of(
    record: dict[str, Any], source: str, task: Task, day_first: bool | None = None
) -> Incoming:
    original = orjson.dumps(record)
    if len(original) > MAX_RECORD_CHARS:
        raise InputError(f"the record is over {MAX_RECORD_CHARS >> 20} MB")
    content = evidence_only(record, task)
    case_id, title = _take(content, ID_NAMES), _take(content, _TITLE_NAMES)
    time = None
    if key := find_key(content, _TIME_NAMES):
        time = read_time(str(content[key]).strip(), day_first)
        if time is not None:
            del content[key]
    # Hashed as flat text, so that one record is the same case in JSON and in CSV.
    fields = sorted(flatten(content))
    if not title and not fields:
        raise InputError("the record holds nothing to judge")
    if len(case_id) > _MAX_ID_CHARS:
        raise InputError(f"the id is over {_MAX_ID_CHARS} characters")
    content_hash = blake2b(orjson.dumps([title, time, fields]), digest_size=16).hexdigest()
    case = Case(case_id or content_hash[:16], source, title, time, content, content_hash)
    return Incoming(case, original)


def _take(content: dict[str, Any], names: tuple[str, ...]) -> str:
    key = find_key(content, names)
    return "" if key is None else storable(str(content.pop(key))).strip()
