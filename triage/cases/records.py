"""Reads any file of records: JSON, JSON Lines or a delimited table, gzipped or not.

The form is told from the content, since names mislead: Wazuh's `alerts.json` is JSON Lines.
"""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import orjson

from triage.errors import InputError

MAX_RECORD_CHARS = 8 << 20
MAX_DOCUMENT_CHARS = 512 << 20
_HEAD_LINES = 50
_DELIMITERS = ",;\t|"
_HEADING = re.compile(r'\s*|(?=.*\w)[^"\n\t;|]+')
_MAX_ENVELOPE_KEYS = 8
_ENVELOPE_KEYS = {"alerts", "cases", "data", "events", "findings", "hits", "items", "labels"}
_ENVELOPE_KEYS |= {"records", "resources", "results", "reviews", "rows", "value", "votes"}


@dataclass(frozen=True)
class Record:
    place: str
    values: dict[str, Any]


@dataclass(frozen=True)
class Rejection:
    place: str
    cause: str

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"


Input = str | Path | Iterable[dict[str, Any]]
"""A file, or records that are already in memory."""


def name_of(given: Input) -> str:
    return str(given) if isinstance(given, str | Path) else "the records given"


def read_records(given: Input) -> Iterator[Record | Rejection]:
    """Every record. A bad record is a rejection; an unreadable file is an error."""
    if not isinstance(given, str | Path):
        yield from (_record(f"record {n}", values) for n, values in enumerate(given, 1))
        return
    path = Path(given)
    try:
        with path.open("rb") as raw:
            stream: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            encoding = json.detect_encoding(stream.peek(4)[:4])
            yield from _parse(str(path), io.TextIOWrapper(stream, encoding, newline=""))
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end].decode("ascii", "replace")
        raise InputError(f"{path}: not UTF-8 text, near {near!r}. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _parse(name: str, text: TextIO) -> Iterator[Record | Rejection]:
    lines = iter(lambda: text.readline(MAX_DOCUMENT_CHARS + 1), "")
    head = list(islice(_bounded(name, lines), _HEAD_LINES))
    filled = [line.strip() for line in head if line.strip()]
    everything = chain(head, lines)
    if _is_json_lines(filled):
        return _json_lines(name, everything)
    if filled and filled[0][0] in "{[":
        return _document(name, "".join(_bounded(name, everything)))
    return _table(name, head, everything)


def _bounded(name: str, lines: Iterable[str]) -> Iterator[str]:
    size = 0
    for line in lines:
        if (size := size + len(line)) > MAX_DOCUMENT_CHARS:
            raise InputError(
                f"{name}: over {MAX_DOCUMENT_CHARS >> 20} MB in one piece. Export it as JSON Lines."
            )
        yield line


def _is_json_lines(head: list[str]) -> bool:
    """Most lines are whole objects, and they are not the items of one array."""
    whole = [line[0] == "{" and line[-1] == "}" for line in head]
    if len(head) < 2 or head[0][0] == "[" or head[-1] in ("}", "]}"):
        return False
    return whole[0] or 2 * sum(whole) >= len(head)


def _json_lines(name: str, lines: Iterable[str]) -> Iterator[Record | Rejection]:
    for number, line in enumerate(lines, 1):
        place = f"{name}, line {number}"
        if len(line) > MAX_RECORD_CHARS:
            yield Rejection(place, f"the record is over {MAX_RECORD_CHARS >> 20} MB")
        elif line := line.strip().lstrip("\ufeff"):
            try:
                yield from _unwrap(place, _DECODER.decode(line))
            except (ValueError, RecursionError) as error:
                yield Rejection(place, _json_fault(error))


def _document(name: str, text: str) -> Iterator[Record | Rejection]:
    """One JSON value, or several in a row as `jq` prints them."""
    position, line = 0, 1
    while start := re.compile(r"\S").search(text, position):
        line += text.count("\n", position, start.start())
        try:
            value, position = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            place = f"{name}, line {getattr(error, 'lineno', line)}"
            raise InputError(f"{place}: {_json_fault(error)}") from None
        yield from _unwrap(f"{name}, line {line}", value)
        line += text.count("\n", start.start(), position)


def _whole_number(text: str) -> int | str:
    return int(text) if len(text) < 19 else text


def _fraction(text: str) -> float | str:
    """A number that a float would round, such as an id with a dot in it, stays text."""
    return float(text) if len(text) < 16 and abs(float(text)) < 1e300 else text


_DECODER = json.JSONDecoder(
    parse_int=_whole_number, parse_float=_fraction, parse_constant=lambda _: None, strict=False
)


def _json_fault(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON at column {error.colno} ({error.msg})"
    return "nested too deeply"


def _unwrap(place: str, value: Any) -> Iterator[Record | Rejection]:
    if isinstance(value, dict) and (inner := _enclosed(value)) is not None:
        value = inner
    if isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield _record(f"{place}, item {number}", item)
    else:
        yield _record(place, value)


def _enclosed(value: dict[str, Any]) -> list[Any] | None:
    """The records inside a wrapper such as `{"alerts": [...], "total": 2}`."""
    if len(value) > _MAX_ENVELOPE_KEYS or {"id", "title", "text"} & set(map(str.lower, value)):
        return None
    for key, inner in value.items():
        if len(value) == 1 or key.lower() in _ENVELOPE_KEYS:
            if isinstance(inner, list) and all(isinstance(item, dict) for item in inner[:1]):
                return inner
            if key == "hits" and isinstance(inner, dict):
                return _enclosed(inner)
    return None


def _record(place: str, value: Any) -> Record | Rejection:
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
        except (TypeError, ValueError, RecursionError):
            return Rejection(place, "not JSON values, or nested more than 254 levels deep")
    return Record(place, value)


def _table(name: str, head: list[str], lines: Iterable[str]) -> Iterator[Record | Rejection]:
    csv.field_size_limit(MAX_RECORD_CHARS)
    try:
        delimiter, header_row = _layout(head)
    except csv.Error as error:
        raise InputError(f"{name}: {error}") from None
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    while True:
        place = f"{name}, line {reader.line_num + 1}"
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            yield Rejection(place, f"a quote is not closed properly ({error})")
            continue
        cells = [cell.strip() for cell in row]
        if not any(cells) or cells == header:
            continue
        if not header:
            if header_row == 0:
                header = cells
                _check_header(place, header)
            header_row -= 1
        elif any(cells[len(header) :]):
            cause = f"{len(cells)} cells under {len(header)} headings; quote any {delimiter!r}"
            yield Rejection(place, cause)
        else:
            # Cells under no heading keep their place as a name, unless they only number the rows.
            names = (key or f"column {n}" for n, key in enumerate(header, 1))
            pairs = islice(zip(names, cells, strict=False), int(not header[0]), None)
            yield Record(place, {key: cell for key, cell in pairs if cell})


def _layout(head: list[str]) -> tuple[str, int]:
    """The delimiter, and how many filled rows stand above the header."""
    layouts = []
    for delimiter in _DELIMITERS:
        rows = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        filled = [row for row in rows if any(map(str.strip, row))]
        widths = [len(row) for row in filled]
        # The usual width; among equals, that of the earliest row which is not a mere title.
        width = max(sorted(widths, key=lambda w: w == 1), key=widths.count, default=0)
        named = [sum(bool(cell.strip()) for cell in row) for row in filled]
        fullest = max((n for n, w in zip(named, widths, strict=True) if w == width), default=0)
        above = next((i for i, n in enumerate(named) if _could_head(filled[i], n, fullest)), 0)
        fits = width > 1 and widths[above] >= width
        headings = fits and all(map(_HEADING.fullmatch, filled[above]))
        layouts.append(((fits, headings, widths.count(width) - above, width), delimiter, above))
    (fits, *_), delimiter, above = max(layouts, key=lambda layout: layout[0])
    return (delimiter, above) if fits else (",", 0)


def _could_head(row: list[str], filled_cells: int, fullest: int) -> bool:
    title = filled_cells < min(2, fullest) or 2 * filled_cells <= fullest or len(row) < fullest
    return not title and not row[0].startswith(("sep=", "# "))


def _check_header(place: str, header: list[str]) -> None:
    for heading in header:
        if heading and header.count(heading) > 1:
            raise InputError(f"{place}: two columns are headed {heading!r}. Rename one.")
