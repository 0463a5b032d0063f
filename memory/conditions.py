"""A rule's `when` condition, such as `title contains spray and successful_logins = 0`.

A test on a field that the case lacks is unknown, and so is its negation. A rule therefore never
matches a case just because the case says nothing. A test on a field with several values holds if
any passes; for a rule that dismisses, only if every one does.
"""

import fnmatch
import ipaddress
import math
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any

lazy from lark import Lark, UnexpectedInput

from memory.lists import NO_LISTS, Lists, address_of

MAX_CHARS, MAX_DEPTH = 4000, 40

_GRAMMAR = r"""
?any_of: all_of (_OR all_of)*
?all_of: term (_AND term)*
?term: _NOT term -> negate | "(" any_of ")" | test
test: name COMPARE value              -> compare
    | name [NOT] _CONTAINS value      -> contains
    | name [NOT] _MATCHES value       -> matches
    | name [NOT] _IN values           -> among
    | name _BETWEEN value _AND value  -> between
    | name _EXISTS                    -> exists
values: value | ("(" | "[") value ("," value)* (")" | "]")
name: NAME | QUOTED
value: BARE | QUOTED
COMPARE: /==|!=|<=|>=|[=<>:]|(equals|is\s+not|is)\b/i
_OR: /or\b/i
_AND: /and\b/i
_NOT.2: /not(?=[\s(])/i
NOT: /not\b/i
_CONTAINS: /contains\b/i
_MATCHES: /(matches|like)\b/i
_IN: /in\b/i
_BETWEEN: /between\b/i
_EXISTS: /exists\b/i
NAME: /[\w@$][\w@$.-]*/
BARE: /[^\s"'“”\u2018\u2019()\[\],=<>]+/
QUOTED: /"[^"]*"|'[^']*'|“[^”]*”|\u2018[^\u2019]*\u2019/
%ignore /\s+/
"""
_LIST = re.compile(r"@([\w-]+)(?:\.([\w-]+))?")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class ConditionError(ValueError):
    """The text is not a condition. The message says where."""


class Facts:
    """A case's values by field name, in lower case. A name may leave out the start of the path."""

    def __init__(self, fields: Iterable[tuple[str, str]], lists: Iterable[str] = ()) -> None:
        """`lists` names fields that are known to be empty when absent."""
        self._by_path: dict[str, list[str]] = defaultdict(list, {name: [] for name in lists})
        for path, value in fields:
            self._by_path[path.lower()].append(value)
        self._found: dict[str, list[str] | None] = {}

    def get(self, name: str) -> list[str] | None:
        if name not in self._found:
            ending, whole = f".{name}", name in self._by_path
            paths = [name] if whole else [path for path in self._by_path if path.endswith(ending)]
            # Only the shallowest fields of a name count: deeper ones may be an attacker's own JSON.
            depth = min((path.count(".") for path in paths), default=0)
            values = (v for path in paths if path.count(".") == depth for v in self._by_path[path])
            tidied = [value.strip().lower().replace("\xa0", " ") for value in values]
            self._found[name] = tidied if paths else None
        return self._found[name]


Condition = Callable[[Facts], bool | None]
_Test = Callable[[str], bool | None]


def parse(text: str, every: bool | None = None, lists: Lists = NO_LISTS) -> Condition:
    """Of a field's values, `every` one must pass, or if it is False, any one, negated or not.

    With None, any one passes a test, and a negated test holds if none would. A list that is not
    given is unknown.
    """
    return _build(_tree(text), 0, every, lists)


def lists_in(text: str) -> set[tuple[str, str | None]]:
    """The lists that a condition names, each with any column: `@assets.owner`."""
    values = (v for node in _tree(text).find_data("among") for v in node.children[2].children)
    return {(found[1], found[2]) for value in values if (found := _list_named(value))}


def quoted(text: str) -> str | None:
    """As a value in a condition, if it can be one."""
    if re.fullmatch(r"[A-Za-z]\w*(\.\w+)+|\w*[_\d]\w*", text):
        return text
    return next((f"{mark}{text}{mark}" for mark in "\"'" if mark not in text), None)


@lru_cache(maxsize=1 << 13)
def _tree(text: str) -> Any:
    if len(text) > MAX_CHARS:
        raise ConditionError(f"it is over {MAX_CHARS} characters")
    try:
        return _parser().parse(text)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        place = "at its end" if ended else f"at {text[error.pos_in_stream or 0 :][:25]!r}"
        raise ConditionError(
            f"it cannot be read {place}. Write tests such as user = bob, title contains "
            '"two words" or ip in 10.0.0.0/8, joined by and, or and not'
        ) from None


def needles(text: str) -> set[str]:
    """A case that meets the condition has one of these in its text, in lower case.

    Looking for them is far quicker than reading its fields. An empty one is in every text.
    """
    return _needles(_tree(text))


def _needles(node: Any) -> set[str]:
    if node.data == "any_of":
        return set().union(*map(_needles, node.children))
    if node.data == "all_of":
        return max(map(_needles, node.children), key=lambda found: min(map(len, found)))
    if node.data not in ("compare", "contains", "matches", "among"):
        return {""}
    _, sign, wanted = node.children
    if sign is not None and sign.lower() not in ("=", "==", ":", "is", "equals"):
        return {""}
    nodes = wanted.children if node.data == "among" else [wanted]
    values = ["" if _list_named(value) else _text(value) for value in nodes]
    # Numbers and networks match other spellings, and JSON escapes some signs.
    return {
        max(re.findall(r"[a-z0-9 _.-]+", value), key=len, default="")
        if re.search("[g-z]", value)
        else ""
        for value in values
    }


@cache
def _parser() -> Any:
    return Lark(_GRAMMAR, start="any_of", parser="lalr")


def _text(node: Any) -> str:
    (token,) = node.children
    return str(token[1:-1] if token.type == "QUOTED" else token).strip().lower()


def _list_named(node: Any) -> re.Match[str] | None:
    return _LIST.fullmatch(_text(node)) if node.children[0].type == "BARE" else None


def _build(node: Any, depth: int, every: bool | None, lists: Lists) -> Condition:
    """`every` turns over under a `not`: to be outside a network, no value may be in it."""
    if depth > MAX_DEPTH:
        raise ConditionError(f"it is nested more than {MAX_DEPTH} levels deep")
    if node.data in ("any_of", "all_of", "negate"):
        inner = not every if node.data == "negate" and every is not None else every
        parts = [_build(child, depth + 1, inner, lists) for child in node.children]
        if node.data == "negate":
            return _negate(parts[0])
        decisive = node.data == "any_of"
        return lambda facts: _combine((part(facts) for part in parts), decisive)
    name, rest = _text(node.children[0]), node.children[1:]
    if node.data == "exists":
        return lambda facts: bool(facts.get(name))
    test, negated = _test(node.data, rest, lists)
    one_is_enough = every is None or every == negated

    def holds(facts: Facts) -> bool | None:
        if (values := facts.get(name)) is None:
            return None
        return _combine(map(test, values), one_is_enough or not values)

    return _negate(holds) if negated else holds


def _negate(condition: Condition) -> Condition:
    return lambda facts: None if (found := condition(facts)) is None else not found


def _combine(results: Iterable[bool | None], decisive: bool) -> bool | None:
    outcome: bool | None = not decisive
    for result in results:
        if result is None:
            outcome = None
        elif result == decisive:
            return decisive
    return outcome


def _test(sort: str, parts: list[Any], lists: Lists) -> tuple[_Test, bool]:
    """The test of one value, and whether it is negated."""
    if sort == "between":
        low, high = (_bound(_text(part)) for part in parts)
        if low > high:
            raise ConditionError(f"nothing is between {low:g} and {high:g}")
        return lambda value: None if (n := _number(value)) is None else low <= n <= high, False
    if sort == "among":
        tests = [
            _list_test(lists, *named.groups())
            if (named := _list_named(item))
            else _member_test(_text(item))
            for item in parts[1].children
        ]
        return lambda value: _combine((test(value) for test in tests), True), parts[0] is not None
    wanted = _text(parts[1])
    if sort == "contains":
        if not wanted:
            raise ConditionError("every text contains an empty one")
        return lambda value: wanted in value, parts[0] is not None
    if sort == "matches":
        wildcard = re.compile(fnmatch.translate(wanted.replace("[", "[[]")))
        return lambda value: bool(wildcard.match(value)), parts[0] is not None
    sign = " ".join(parts[0].lower().split())
    if sign in _ORDERS:
        limit = _bound(wanted)
        return (
            lambda value: None if (n := _number(value)) is None else _ORDERS[sign](n, limit),
            False,
        )
    return _equals(wanted), sign in ("!=", "is not")


def _equals(wanted: str) -> _Test:
    # A float cannot tell long ids apart.
    number = _number(wanted) if len(wanted) < 16 else None
    return lambda value: value == wanted or (number is not None and _number(value) == number)


def _member_test(wanted: str) -> _Test:
    if not re.fullmatch(r"(?=.*[.:])[\da-f.:]+/\d+", wanted):
        return _equals(wanted)
    try:
        network = ipaddress.ip_network(wanted, strict=False)
    except ValueError:
        raise ConditionError(f"{wanted} is not a network") from None
    return lambda value: None if (address := address_of(value)) is None else address in network


def _list_test(lists: Lists, name: str, column: str | None) -> _Test:
    if (listed := lists.get(name)) is None:
        return lambda value: None
    place = listed.column(column) if column else None
    if column and place is None:
        return lambda value: None
    columns = listed.keys if place is None else (place,)
    return lambda value: bool(listed.find(value, columns))


def _number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


def _bound(text: str) -> float:
    if (number := _number(text)) is None:
        raise ConditionError(f"{text!r} is not a number")
    return number
