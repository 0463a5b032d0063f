"""Reads a time in the spellings that products and spreadsheets use. No offset means UTC."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from dateutil import parser

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_SLASHED = re.compile(r"(\d\d?)([/-])(\d\d?)\2\d{2,4}\b")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_SPREADSHEET_DAYS = (30_000, 80_000)
_UNIX_SECONDS = (1e8, 1e10)


class AmbiguousDate(ValueError):
    """The day and month could be either way round."""


def day_comes_first(text: str) -> bool | None:
    """What a date such as 24/10/2026 proves about the order of day and month, if anything."""
    match = _SLASHED.match(text)
    if match is None or max(int(match[1]), int(match[3])) <= 12:
        return None
    return int(match[1]) > 12


def read_time(text: str, order: Callable[[], bool | None] = lambda: None) -> datetime | None:
    """The time that `text` spells, if a whole date. In doubt, `order` says if the day is first."""
    with suppress(ValueError, OverflowError):
        if _NUMBER.fullmatch(text) and len(text) != len("yyyymmdd"):
            return _from_number(float(text))
        return _in_utc(datetime.fromisoformat(text))
    slashed, day_first = _SLASHED.match(text), day_comes_first(text)
    in_doubt = slashed and day_first is None and int(slashed[1]) != int(slashed[3])
    if in_doubt and (day_first := order()) is None:
        raise AmbiguousDate(text)
    # Dots are only ever used with the day first; a year in front, only with the month next.
    day_first = bool(day_first or re.match(r"\d\d?\.", text))
    with suppress(ValueError, OverflowError):
        # dateutil fills in what is missing, so a partial date shows up as two different answers.
        # Kibana writes an @ between the date and the time.
        text = text.replace(" @ ", " ")
        first, second = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
        return _in_utc(first) if first == second else None
    return None


def _zone(name: str | None, offset: int | None) -> int:
    if name and offset is None:
        raise ValueError(f"{name} names several time zones")
    return offset or 0


def _from_number(number: float) -> datetime | None:
    if _SPREADSHEET_DAYS[0] < number < _SPREADSHEET_DAYS[1]:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 1e3, 1e6, 1e9):
        if _UNIX_SECONDS[0] < number / per_second < _UNIX_SECONDS[1]:
            return datetime.fromtimestamp(number / per_second, UTC)
    return None


def _in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
