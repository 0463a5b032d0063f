"""Among cases with mixed labels, finds the test on one field that best tells them apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from scipy.special import comb

from memory.candidates import Form, candidates
from memory.conditions import Facts, parse
from memory.pattern import Field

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


def best_separator(cases: Sequence[Sequence[Field]], verdicts: Sequence[str]) -> Separator | None:
    everyone = Counter(verdicts)
    baseline = len(verdicts) - max(everyone.values())
    tests = [
        (c.field, c.test, frozenset(c.rows.tolist()), c.form == Form.NOISE)
        for c in sorted(candidates(cases), key=lambda c: c.form)
        if len(c.rows) < len(cases) and c.form != Form.UNEQUAL
    ]
    ranked = []
    for order, (field, test, rows, noise) in enumerate(tests):
        inside = Counter(verdicts[row] for row in rows)
        verdict, right = inside.most_common(1)[0]
        errors = len(verdicts) - right - max((everyone - inside).values(), default=0)
        if errors <= _ERRORS_LEFT * baseline:
            # A date is the last resort. Then fewest errors, the purest side, and the plainest test.
            rank = (noise, errors, len(rows) - right, order)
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
