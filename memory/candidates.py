"""The tests on one field from which conditions are put together, and the cases that pass each."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memory.conditions import quoted
from memory.lists import NO_LISTS, Lists
from memory.noise import is_noise, mask, name_words
from memory.pattern import Field
from memory.terms import SHORT_VALUE, words_in
from memory.tokens import ADDRESS

_TITLES, _LONGEST_TITLE = ("title", "related"), 300
_NUMBER = re.compile(r"-?\d{1,14}(\.\d{1,6})?")
_THRESHOLDS, _EXCLUDED = 12, 40
_ID_NAME = re.compile(r"(?:\b|^)(?:u?id|[gu]uid|number|num|no|serial|ticket|index|offset|ref)s?$")
# These name a type of thing, or a lasting one, so their values come again.
_LASTING_ID = re.compile(
    r"\b(?:rule|signature|detector|detection|event|technique|mitre|policy|org|organi[sz]ation"
    r"|tenant|user|account|app|application) \w+$"
)
_CODE_NAME = re.compile(
    r"(?:id|port|code|status|type|version|mask|flags?|name|title|address|upn|hash|sha|url|path"
    r"|key|country|state|city|domain|family)$"
)
_TIME_NAME = re.compile(r"time|\bdate|\b(?:hour|minute|created|updated|seen|epoch)\b")


class Form(IntEnum):
    """The plainest first."""

    TITLE = 0
    LISTED = 1
    EQUAL = 2
    WORD = 3
    NETWORK = 4
    THRESHOLD = 5
    ID = 6
    UNEQUAL = 7
    NOISE = 8
    """On a time, a serial number or the id of one alert."""


class Candidate(NamedTuple):
    form: Form
    field: str
    value: str
    test: str
    """As a rule's condition."""
    rows: NDArray[np.int32]


_Passing = tuple[Form, str, str, Collection[int]]


def candidates(
    cases: Sequence[Sequence[Field]],
    every: bool = False,
    least: int = 1,
    lists: Lists = NO_LISTS,
) -> Iterator[Candidate]:
    """Those that `least` cases pass. With `every`, all of a field's values must pass."""
    columns: dict[str, dict[tuple[str, ...], list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, fields in enumerate(cases):
        values = defaultdict(list)
        for path, value in fields:
            values[path].append(value)
        for path, items in values.items():
            columns[path][tuple(items)].append(row)
    for path, column in sorted(columns.items()):
        name = path if re.fullmatch(r"[\w@$][\w@$.-]*", path) else quoted(path)
        for form, sign, value, rows in _tests(path, column, every, lists) if name else ():
            text = value if form in (Form.LISTED, Form.NETWORK, Form.THRESHOLD) else quoted(value)
            if value and text and len(rows) >= least:
                yield Candidate(
                    form, path, value, f"{name} {sign} {text}", np.asarray(rows, np.int32)
                )


def is_quantity(path: str, value: str) -> bool:
    words = name_words(path)
    return not (is_noise(path, value) or _CODE_NAME.search(words) or _ID_NAME.search(words))


def _tests(
    path: str, column: dict[tuple[str, ...], list[int]], every: bool, lists: Lists
) -> Iterator[_Passing]:
    """`column` has the rows for each run of values that the field takes."""
    passing: dict[tuple[Form, str, str], list[int]] = defaultdict(list)
    for values, rows in column.items():
        each = [_passed(path, value) | _listed(value, lists) for value in values]
        for test in frozenset.intersection(*each) if every else frozenset.union(*each):
            passing[test] += rows
    words = name_words(path)
    is_id = path not in _TITLES and _ID_NAME.search(words)
    noisy = (
        (is_id and not _LASTING_ID.search(words))
        or _TIME_NAME.search(words)
        or any(is_noise(path, values[0]) for values in column)
    )
    single = {values[0].strip(): rows for values, rows in column.items() if len(values) == 1}
    found: list[_Passing] = [(*test, rows) for test, rows in sorted(passing.items())]
    if noisy or not _CODE_NAME.search(words):
        found += _thresholds(single)
    if 2 < len(single) == len(column) and not noisy:
        everyone = np.concatenate(list(single.values()))
        for value in sorted(single, key=lambda value: -len(single[value]))[:_EXCLUDED]:
            if len(single[value]) > 1 and (len(value) <= SHORT_VALUE or path == "title"):
                found.append(
                    (Form.UNEQUAL, "!=", value, everyone[~np.isin(everyone, single[value])])
                )
    for form, sign, value, passed in found:
        yield Form.NOISE if noisy else max(form, Form.ID) if is_id else form, sign, value, passed


@lru_cache(maxsize=1 << 15)
def _passed(path: str, value: str) -> frozenset[tuple[Form, str, str]]:
    value, found = value.strip(), set()
    masked, is_title = mask(path, value), path in _TITLES
    if len(value) <= (_LONGEST_TITLE if is_title else SHORT_VALUE):
        form = Form.NOISE if masked != value else Form.TITLE if path == "title" else Form.EQUAL
        found.add((form, "=", value))
    if ADDRESS.fullmatch(value):
        parts = value.split(".")
        found.add((Form.NETWORK, "in", f"{'.'.join(parts[:3])}.0/24"))
        found.add((Form.NETWORK, "in", f"{'.'.join(parts[:2])}.0.0/16"))
    elif not value.isalnum():
        found.update((Form.WORD, "contains", word) for word in words_in(masked) if word.isalpha())
    return frozenset(found)


def _listed(value: str, lists: Lists) -> frozenset[tuple[Form, str, str]]:
    return frozenset(
        (Form.LISTED, "in", f"@{name}")
        for name, listed in lists.items()
        if listed.find(value.strip().lower(), listed.keys)
    )


def _thresholds(column: dict[str, list[int]]) -> Iterator[_Passing]:
    numbers = sorted(filter(_NUMBER.fullmatch, column), key=float)
    # Where there are many values, a few evenly spaced ones stand for them.
    step = max(len(numbers) // _THRESHOLDS if len(numbers) > 4 * _THRESHOLDS else 1, 1)
    for sign, ordered in (("<=", numbers), (">=", numbers[::-1])):
        rows: list[int] = []
        for place, value in enumerate(ordered[:-1], 1):
            rows += column[value]
            if place % step == 0:
                yield Form.THRESHOLD, sign, value, rows.copy()
