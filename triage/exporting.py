"""Writes decisions for other programs."""

import csv
from collections.abc import Callable, Iterable
from dataclasses import fields
from datetime import datetime
from typing import Any, TextIO

import orjson

from triage.listing import Decision


def write_jsonl(decisions: Iterable[Decision], out: TextIO) -> None:
    for decision in decisions:
        out.write(orjson.dumps(decision).decode() + "\n")


def write_csv(decisions: Iterable[Decision], out: TextIO) -> None:
    writer = csv.writer(out)
    writer.writerow(field.name for field in fields(Decision))
    writer.writerows(map(_cell, vars(decision).values()) for decision in decisions)


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    # A spreadsheet would run these as formulas.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


WRITERS: dict[str, Callable[[Iterable[Decision], TextIO], None]] = {
    "jsonl": write_jsonl,
    "csv": write_csv,
}
