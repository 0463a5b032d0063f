"""Reads any file of records: JSON, JSON Lines or a delimited table, gzipped or not, or XLSX.

The form is told from the content, since names mislead: Wazuh's `alerts.json` is JSON Lines.
"""

import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from triage.cases.json_records import is_json_lines, read_document, read_json_lines, record_of
from triage.cases.record import HEAD_LINES, MAX_DOCUMENT_CHARS, Record, Rejection
from triage.cases.table_records import read_table, read_workbook
from triage.errors import InputError

__all__ = ["Input", "Record", "Rejection", "name_of", "read_records"]

Input = str | Path | Iterable[dict[str, Any]]
"""A file, or records that are already in memory."""


def name_of(given: Input) -> str:
    return str(given) if isinstance(given, str | Path) else "the records given"


def read_records(given: Input) -> Iterator[Record | Rejection]:
    """Every record. A bad record is a rejection; an unreadable file is an error."""
    if not isinstance(given, str | Path):
        yield from (record_of(f"record {n}", values) for n, values in enumerate(given, 1))
        return
    path = Path(given)
    try:
        with path.open("rb") as raw:
            if raw.peek(4)[:4] == b"PK\x03\x04":
                yield from read_workbook(path)
                return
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
    head = list(islice(_bounded(name, lines), HEAD_LINES))
    filled = [line.strip() for line in head if line.strip()]
    everything = chain(head, lines)
    if is_json_lines(filled):
        return read_json_lines(name, everything)
    if filled and filled[0][0] in "{[":
        return read_document(name, "".join(_bounded(name, everything)))
    return read_table(name, head, everything)


def _bounded(name: str, lines: Iterable[str]) -> Iterator[str]:
    size = 0
    for line in lines:
        if (size := size + len(line)) > MAX_DOCUMENT_CHARS:
            raise InputError(
                f"{name}: over {MAX_DOCUMENT_CHARS >> 20} MB in one piece. Export it as JSON Lines."
            )
        yield line
