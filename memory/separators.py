"""Among cases with mixed labels, finds the test on one field that best tells them apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from scipy.special import comb

from memory.conditions import Facts, parse
from memory.noise import is_noise
from memory.pattern import Field
from memory.terms import SHORT_VALUE, words_in

# A test separates if it leaves at most this share of the errors that one verdict for all makes.
_ERRORS_LEFT = 0.25
_CHANCE = 0.05
NOISE_WARNING = "This looks accidental: it is a date, a time or a serial number."


@dataclass(frozen=True)
class Separator:
    field: str
    test: str
    """As a rule's condition."""
    verdict: str
    """Of most cases that pass the test."""
    rows: frozenset[int]
    errors: int
    warning: str | None


def quoted(text: str) -> str | None:
    if re.fullmatch(r"[A-Za-z]\w*(\.\w+)+|\w*[_\d]\w*", text):
        return text
    return next((f"{mark}{text}{mark}" for mark in "\"'" if mark not in text), None)


def best_separator(cases: Sequence[Sequence[Field]], verdicts: Sequence[str]) -> Separator | None:
    everyone = Counter(verdicts)
    baseline = len(verdicts) - max(everyone.values())
    tests = list(_tests(cases))
    ranked = []
    for order, (field, test, rows, noise) in enumerate(tests):
        inside = Counter(verdicts[row] for row in rows)
        verdict, right = inside.most_common(1)[0]
        errors = len(verdicts) - right - max((everyone - inside).values(), default=0)
        if errors <= _ERRORS_LEFT * baseline:
            # A date is the last resort. Then fewest errors, the purest side, and the plainest test.
            rank = (noise, errors, len(rows) - right, not test.startswith("title"), order)
            ranked.append((rank, Separator(field, test, verdict, rows, errors, None)))
    facts = [Facts(fields, lists=["related"]) for fields in cases]
    for (noise, *_), found in sorted(ranked, key=lambda pair: pair[0]):
        condition = parse(found.test)
        if {row for row, case in enumerate(facts) if condition(case)} == found.rows:
            tried = len({rows for _, _, rows, _ in tests})
            return replace(found, warning=_warning(found, noise, tried, len(cases)))
    return None


def _warning(found: Separator, noise: bool, tried: int, cases: int) -> str | None:
    if noise:
        return NOISE_WARNING
    as_good = sum(comb(cases, errors) for errors in range(found.errors + 1))
    if tried * as_good / comb(cases, len(found.rows)) > _CHANCE:
        return "This may be accidental: with so few labels, some field would fit by chance."
    return None


def _tests(cases: Sequence[Sequence[Field]]) -> Iterator[tuple[str, str, frozenset[int], bool]]:
    """Each field and test, with the cases that pass it and whether the field holds noise."""
    equal: dict[Field, set[int]] = defaultdict(set)
    contain: dict[Field, set[int]] = defaultdict(set)
    noisy = set()
    for row, fields in enumerate(cases):
        for path, value in fields:
            if is_noise(path, value):
                noisy.add(path)
            if len(value) <= SHORT_VALUE or path in ("title", "related"):
                equal[path, value.strip()].add(row)
            if " " in value or len(value) > SHORT_VALUE:
                for word in words_in(value):
                    contain[path, word].add(row)
    passing = {(p, "=", v): rows for (p, v), rows in sorted(equal.items())}
    numbers: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for path, value in equal:
        if re.fullmatch(r"-?\d{1,14}(\.\d{1,6})?", value):
            numbers[path].append((float(value), value))
    for path, values in sorted(numbers.items()):
        for sign, ordered in (("<=", sorted(values)), (">=", sorted(values, reverse=True))):
            rows: set[int] = set()
            for _, value in ordered[:-1]:
                passing[path, sign, value] = rows = rows | equal[path, value]
    passing |= {(p, "contains", w): rows for (p, w), rows in sorted(contain.items())}
    for (path, sign, value), rows in passing.items():
        name = path if re.fullmatch(r"[\w@$][\w@$.-]*", path) else quoted(path)
        if name and value and (text := quoted(value)) and len(rows) < len(cases):
            yield path, f"{name} {sign} {text}", frozenset(rows), path in noisy
