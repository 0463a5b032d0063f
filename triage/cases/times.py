"""Reads a time in the spellings that products and spreadsheets use. No offset means UTC."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from dateutil import parser, tz

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_SLASHED = re.compile(r"(\d\d?)([/-])(\d\d?)\2\d{2,4}\b")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_SPREADSHEET_DAYS = (30_000, 80_000)
_UNIX_SECONDS = (1e8, 1e10)
_MAX_CHARS = 100
_ZONE_IN_HEADING = re.compile(r" [\[(]((?:GMT|UTC) ?[+-][\d:]+|[A-Z]{2,3}T)[\])]$")
# Without CST, IST and BST, each of which is in wide use for several zones.
_ZONE_HOURS = {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3}
_ZONE_HOURS |= {"MSK": 3, "SAST": 2, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AWST": 8, "AEST": 10}
_ZONE_HOURS |= {"AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "EST": -5, "EDT": -4, "CDT": -5}
_ZONE_HOURS |= {"MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10}


class AmbiguousDate(ValueError):
    """The day and month could be either way round."""


def day_comes_first(text: str) -> bool | None:
    """What a date such as 24/10/2026 proves about the order of day and month, if anything."""
    match = _SLASHED.match(text)
    if match is None or max(int(match[1]), int(match[3])) <= 12:
        return None
    return int(match[1]) > 12


def read_time(
    text: str, order: Callable[[], bool | None] = lambda: None, heading: str = ""
) -> datetime | None:
    """The time that `text` spells, if a whole date.

    In doubt, `order` says if the day is first. A `heading` such as `Time (UTC+2)` gives the zone.
    """
    try:
        if text.startswith("/Date("):
            text = re.sub(r"/Date\((\d+).*", r"\1", text)
        if _NUMBER.fullmatch(text) and len(text) not in (len("yyyymmdd"), len("yyyymmddhhmmss")):
            time = _from_number(float(text))
        else:
            time = _from_text(text, order)
        if time and time.tzinfo is None:
            stated = _ZONE_IN_HEADING.search(heading)
            time = time.replace(
                tzinfo=_parse(f"2000-01-01 00:00 {stated[1]}").tzinfo if stated else UTC
            )
        # .NET and Go write the year 1 for no time.
        return time.astimezone(UTC) if time and time.year > 1 else None
    except AmbiguousDate:
        raise
    except ValueError, OverflowError:
        return None


def _from_text(text: str, order: Callable[[], bool | None]) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if len(text) > _MAX_CHARS:
        return None
    slashed, day_first = _SLASHED.match(text), day_comes_first(text)
    in_doubt = slashed and day_first is None and int(slashed[1]) != int(slashed[3])
    if in_doubt and (day_first := order()) is None:
        raise AmbiguousDate(text)
    # Dots are only ever used with the day first; a year in front, only with the month next.
    day_first = bool(day_first or re.match(r"\d\d?\.", text))
    # dateutil fills in what is missing, so a partial date shows up as two different answers.
    first, second = (
        _parse(text, default, day_first) for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
    )
    return first if first == second else None


def _parse(text: str, default: datetime | None = None, day_first: bool = False) -> datetime:
    # Kibana writes an @ between the date and the time, and a web server's log a colon.
    text = re.sub(r" @ |(?<=/\d{4}):", " ", text)
    # dateutil reads GMT+2 as POSIX does, two hours behind. Products mean two hours ahead.
    text = re.sub(r"\(?(?:GMT|UTC) ?([+-][\d:]+)\)?(?: \(.*\))?$", r" \1", text)
    text = re.sub(r"(?<=[+-]\d\d)(:?\d\d) [A-Z]{2,5}$", r"\1", text)
    if place := re.search(r"[ \[]([A-Z][a-z]+/[A-Z][\w/]+)\]?$", text):
        if (zone := tz.gettz(place[1])) is None:
            raise ValueError(f"{place[1]} is no time zone")
        time = _parse(text[: place.start()], default, day_first)
        return time if time.tzinfo else time.replace(tzinfo=zone)
    return parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone)


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        if name not in _ZONE_HOURS:
            raise ValueError(f"{name} names several time zones, or none")
        return round(_ZONE_HOURS[name] * 3600)
    return offset


def _from_number(number: float) -> datetime | None:
    if _SPREADSHEET_DAYS[0] < number < _SPREADSHEET_DAYS[1]:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 1e3, 1e6, 1e9):
        if _UNIX_SECONDS[0] < number / per_second < _UNIX_SECONDS[1]:
            return datetime.fromtimestamp(number / per_second, UTC)
    return None
