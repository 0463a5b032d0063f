"""Tells noise (times, process ids, counters) from substance (users, commands, status codes).

Only what is noise on its face is masked here. Anything doubtful stays, and `recurrence` learns
from the labels whether it matters.
"""

import re
from functools import lru_cache

MASK = "~"

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d{1,9})?(?: ?[AP]M)?(?:Z| ?[+-]\d\d:?\d\d| UTC| GMT)?"
_TIME = re.compile(
    rf"""(?<![\w.])(?:
        \d{{4}}[-/]\d\d[-/]\d\d(?:[T\ -](?:{_CLOCK.replace(" ", "[ ]")}|\d\d:\d\dZ?))?
      | \d\d?[/.]\d\d?[/.](?:19|20)\d\d(?!\d)(?:,?\ \d\d?:\d\d(?![:\d]))?
      | \d\d?[/\ -]{_MONTH}[/\ -]\d{{4}}(?::{_CLOCK.replace(" ", "[ ]")})?
      | (?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),?\ )?{_MONTH}\ +\d\d?(?:,?\ \d{{4}})?
        \ {_CLOCK.replace(" ", "[ ]")}(?:\ 20\d\d\b)?
      | (?<!:){_CLOCK.replace(" ", "[ ]")}(?![:\w])
      | 1\d{{9}}\.\d+(?::\d+)?
    )""",
    re.VERBOSE,
)
_GUID = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", re.IGNORECASE)
_EPOCH = re.compile(r"1\d{9}(?:\d{3}){0,3}")
_SYSLOG_PID = re.compile(r"(?<=[\w)]\[)\d{1,7}(?=\])")
_PORT = re.compile(r"(?:(?<=\bport )|(?<=[\d\]]:))\d{5}\b")
_PAIR = re.compile(
    r"""\b([A-Za-z][\w.]{0,40}(?: I[Dd])?)("?(?:=|:\s{0,4}| (?=\d))["<{]?)([\w+/.-]+)"""
)
_NAME_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FIRST_EPHEMERAL_PORT = 32768

# Names are matched on their words, so `ProcessId`, `process_id` and `process.id` are one name.
_SERIAL_NAME = re.compile(
    r"""(?:^|\ )(?:
        [mps]?pid | tid | ses | session | seq | sequence(?:\ num(?:ber)?)? | serial | offset
      | inode | nonce | \w*times | (?:src|source|client)\ ?port | sport | spt
      | (?:process|thread|record|logon|session|flow|trace|span|request|correlation|connection|conn
          |transaction|tx|community|ephemeral|entity|alert|activity|batch)\ ?(?:id|number)
    )$""",
    re.VERBOSE,
)
_TIME_NAME = re.compile(r"time|date|epoch|created|updated|seen|\b(?:ts|at|start|end)$")
_SUBSTANCE_NAME = re.compile(
    r"user|account|principal|actor|tenant|subscription|\bapp|object|client|device|host|rule"
    r"|command|cmd|path|key|role|group|resource|clsid"
)


@lru_cache(maxsize=1 << 14)
def name_words(name: str) -> str:
    return " ".join(_NAME_WORDS.findall(name)).lower()


def _is_serial(name: str, value: str) -> bool:
    """A serial name alone is not enough: `session=root` says something, `session=4711` does not."""
    if not _SERIAL_NAME.search(name) or " " in value:
        return False
    return len(value) >= 16 or any(character.isdigit() for character in value)


def _mask_pair(pair: re.Match[str]) -> str:
    name, joint, value = pair.groups()
    return name + joint + MASK if _is_serial(name_words(name), value) else pair[0]


def _mask_port(port: re.Match[str]) -> str:
    return MASK if int(port[0]) >= _FIRST_EPHEMERAL_PORT else port[0]


@lru_cache(maxsize=1 << 14)
def mask(path: str, value: str) -> str:
    """The value of the field at `path`, with its noise replaced by `MASK`."""
    name = name_words(path)
    if _is_serial(name, value):
        return MASK
    if _EPOCH.fullmatch(value) and _TIME_NAME.search(name):
        return MASK
    value = _TIME.sub(MASK, value)
    if not _SUBSTANCE_NAME.search(name):
        value = _GUID.sub(MASK, value)
    value = _SYSLOG_PID.sub(MASK, value)
    value = _PORT.sub(_mask_port, value)
    return _PAIR.sub(_mask_pair, value)


def is_noise(path: str, value: str) -> bool:
    """Whether the whole of a field is a time or a serial number, or is named as a date."""
    dated = re.search(r"\b(?:time|timestamp|date|day|month|year|week)$", name_words(path))
    return bool(dated) or mask(path, value) == MASK
