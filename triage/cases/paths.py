"""Dotted paths into a record, whether it nests them, flattens them or holds them as JSON text."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import orjson

from triage.domain.fields import path_name, storable

JSON_STARTS = frozenset(('{"', "[{", '["', "{\n", "{\r", "[\n", "[\r", "{ ", "[ "))
EMPTY_CELL = "-"
"""As Kibana and Defender write it."""


def has_every_key(value: Any, source: bytes) -> bool:
    """Of a repeated key, a parser keeps only the last value, and an attacker may count on that."""
    return orjson.dumps(value).count(b":") >= source.count(b":")


def decoded(text: str) -> Any:
    """The JSON that a string holds, as the cells of CSV exports do; or else the string."""
    if text[:2] in JSON_STARTS:
        try:
            value = orjson.loads(text)
            return value if has_every_key(value, text.encode()) else text
        except orjson.JSONDecodeError, orjson.JSONEncodeError:
            pass
    return text


@lru_cache(maxsize=1 << 13)
def steps(keys: tuple[str, ...], path: str) -> list[tuple[str, str]]:
    """Each key with which the path can begin, and the rest. `rule_level` is `rule.level` too."""
    whole = (path, path.replace(".", ""))
    return [
        (key, "" if name in whole else path[len(name) + 1 :])
        for key in keys
        if (name := path_name(key)) in whole or path.startswith(f"{name}.")
    ]


def values_at(value: Any, path: str) -> list[Any]:
    """What is filled in at a path, which is spelled as `path_name` spells it. Lists are opened."""
    # Nearly always one key fits at each step, and a call for each would double the time.
    while path and type(value) is dict and len(ways := steps(tuple(value), path)) < 2:
        if not ways:
            return []
        key, path = ways[0]
        value = value[key]
    if isinstance(value, str) and value[:2] in JSON_STARTS:
        value = decoded(value)
    if isinstance(value, list):
        return [found for item in value for found in values_at(item, path)]
    if not path:
        return [] if value in (None, "", EMPTY_CELL) else [value]
    ways = steps(tuple(value), path) if isinstance(value, dict) else []
    return [found for key, rest in ways for found in values_at(value[key], rest)]


def filled_at(record: dict[str, Any], path: str) -> list[Any]:
    """As `values_at`, but faster: a plain value under the exact path ends the search."""
    value: Any = record
    for name in path.split("."):
        if type(value) is not dict:
            return values_at(record, path)
        value = value.get(name)
    if type(value) is int or (type(value) is str and value[:1].isalnum()):
        return [value]
    return values_at(record, path)


def texts_at(record: dict[str, Any], path: str) -> list[str]:
    values = values_at(record, path)
    return [storable(str(value)).strip() for value in values if not isinstance(value, dict)]


def first_text(record: dict[str, Any], paths: Iterable[str]) -> tuple[str, str]:
    """The first of the paths to hold a text or number, and that as text."""
    for path in paths:
        for value in filled_at(record, path):
            if not isinstance(value, dict):
                return path, storable(str(value)).strip()
    return "", ""


def as_written(value: Any, path: str) -> str:
    """The path as the record spells it."""
    for inner in values_at(value, ""):
        for key, rest in steps(tuple(inner), path) if isinstance(inner, dict) else ():
            if values_at(inner[key], rest):
                return f"{key}.{as_written(inner[key], rest)}" if rest else key
    return path


def remove(record: dict[str, Any], path: str) -> None:
    for key, rest in steps(tuple(record), path) if path else ():
        if not rest:
            del record[key]
        elif isinstance(record[key], dict):
            remove(record[key], rest)
