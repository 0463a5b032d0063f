"""Records from JSON and JSON Lines."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from triage.cases.paths import has_every_key
from triage.cases.record import MAX_RECORD_CHARS, Line, Record, Rejection
from triage.cases.wrappers import Misfit, enclosed
from triage.domain.errors import InputError


def is_json_lines(head: list[str]) -> bool:
    """Most lines are whole objects, and they are not the items of one array."""
    whole = [line[0] == "{" and line[-1] == "}" for line in head]
    if len(head) < 2 or head[0][0] == "[" or head[-1] in ("}", "]}"):
        return False
    return whole[0] or 2 * sum(whole) >= len(head)


def read_json_lines(name: str, lines: Iterable[str]) -> Iterator[Line | Rejection]:
    for number, line in enumerate(lines, 1):
        place = f"{name}, line {number}"
        if len(line) > MAX_RECORD_CHARS:
            yield Rejection(place, f"the record is over {MAX_RECORD_CHARS >> 20} MB")
        elif line := line.strip().lstrip("\ufeff"):
            yield Line(place, line)


def parse_line(line: Line) -> Iterable[Record | Rejection]:
    if (value := _plainly(line.text)) is not None:
        return [Record(line.place, value, alone=True)]
    try:
        return _records(line.place, _DECODER.decode(line.text))
    except (ValueError, RecursionError) as error:
        return [Rejection(line.place, _json_fault(error))]


_NUMBER_SHAPES = bytes.maketrans(b"0123456789.:[,-\t", b"00000000000     ")
_LONG_NUMBER = b" " + b"0" * 16


def _plainly(text: str) -> dict[str, Any] | None:
    """Three times as fast, for a valid object with no number to be rounded and no key repeated."""
    data = text.encode()
    try:
        value = None if _LONG_NUMBER in data.translate(_NUMBER_SHAPES) else orjson.loads(data)
        return value if isinstance(value, dict) and has_every_key(value, data) else None
    except orjson.JSONDecodeError, orjson.JSONEncodeError:
        return None


def read_document(name: str, text: str) -> Iterator[Record | Rejection]:
    """One JSON value, or several in a row as `jq` prints them."""
    position, line = 0, 1
    while start := re.compile(r"\S").search(text, position):
        line += text.count("\n", position, start.start())
        try:
            value, position = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            place = f"{name}, line {getattr(error, 'lineno', line)}"
            raise InputError(f"{place}: {_json_fault(error)}") from None
        yield from _records(f"{name}, line {line}", value)
        line += text.count("\n", start.start(), position)


def _whole_number(text: str) -> int | str:
    return int(text) if len(text) < 19 else text


def _fraction(text: str) -> float | str:
    """A number that a float would round, such as an id with a dot in it, stays text."""
    return float(text) if len(text) < 16 and abs(float(text)) < 1e300 else text


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A key that is given with several values has a list of them, so that none goes unseen."""
    if len(found := dict(pairs)) == len(pairs):
        return found
    given = defaultdict(list)
    for key, value in pairs:
        given[key].append(value)
    return {
        key: values if values.count(values[0]) < len(values) else values[0]
        for key, values in given.items()
    }


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_int=_whole_number,
    parse_float=_fraction,
    parse_constant=lambda _: None,
    strict=False,
)


def _json_fault(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON at column {error.colno} ({error.msg})"
    return "nested too deeply"


def _records(place: str, value: Any) -> Iterable[Record | Rejection]:
    return _items(place, value) if isinstance(value, list) else [record_of(place, value, True)]


def _items(place: str, values: list[Any]) -> Iterator[Record | Rejection]:
    return (record_of(f"{place}, item {n}", item) for n, item in enumerate(values, 1))


def unwrap(record: Record) -> Iterator[Record | Rejection] | None:
    """The records that this one only wraps, if it does."""
    inner = enclosed(record.values, record.alone)
    return None if inner is None else _items(record.place, inner)


def record_of(place: str, value: Any, alone: bool = False) -> Record | Rejection:
    if isinstance(value, Misfit):
        return Rejection(place, str(value))
    if isinstance(value, str):
        value = {"text": value}
    if not isinstance(value, dict):
        return Rejection(place, f"expected an object, not {json.dumps(value)[:40]}")
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError:
        # A lone surrogate, or deep nesting. No database takes the first; the second is refused.
        try:
            value = _DECODER.decode(
                json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
            )
            orjson.dumps(value)
        except TypeError, ValueError, RecursionError:
            return Rejection(place, "nested too deeply, or not JSON values")
    return Record(place, value, alone)
