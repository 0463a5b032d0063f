"""Adds up where runs part, and claims a cause only if chance would rarely give as much.

If steps have no bearing on verdicts, then a case's verdicts could as well be dealt out among its
runs in any other order. So they are, many times, and each kind of difference is compared with what
it scores then. The p-values allow for all kinds tried, by Westfall and Young's min-p method.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import comb

import numpy as np

from triage.committee.parting import (
    JUDGEMENT,
    SEPARATES,
    UNEXPLAINED,
    Runs,
    correlation,
    headline,
)
from triage.committee.step_differences import ABSENT, MORE, Difference
from triage.evaluation.metrics import Figures
from triage.evaluation.statistics import Array

Cause = tuple[str | None, str, str | None]
"""The member, the sort of difference, and the tool."""
_Measure = tuple[Cause, str, str | None]
"""A field of a cause. With a value, it asks whether that always leads to the same verdict."""

MAX_FLIPS = 1000
# For each of two tests, so that a false cause is claimed in under 5% of evaluations.
SIGNIFICANT = 0.02
_DEALS, _MAX_MEASURES, _LEAST_FLIPS = 2000, 500, 3
_MAX_LEADS = 5
_CHI_SQUARED_95 = 3.84


@dataclass(frozen=True)
class Flip:
    """One member's runs on one case, without their steps."""

    id: str
    member: str | None
    verdicts: tuple[str, str]
    side: tuple[bool, ...]
    differences: list[Difference]
    separating: list[Difference]
    alike: bool

    @classmethod
    def of(cls, case_id: str, runs: Runs) -> Flip:
        return cls(
            case_id,
            runs.member,
            (runs.verdicts[0], runs.verdicts[-1]),
            runs.side,
            [_bare(difference) for difference in runs.differences],
            [_bare(difference) for difference in runs.separating()],
            runs.alike is not None,
        )

    def cause(self, difference: Difference) -> Cause:
        return self.member, difference.sort, difference.tool


_Seen = list[tuple[Flip, Difference | None]]


def _bare(difference: Difference) -> Difference:
    return replace(difference, seen=(), value=difference.value[:80])


def bearing(runs: Runs | Flip, causes: Iterable[Cause]) -> list[Difference]:
    """The differences of these causes that go with this case's verdicts, earliest first."""
    least, known = min(SEPARATES, _CHI_SQUARED_95 / len(runs.side)), set(causes)
    found = [
        d
        for d in runs.differences
        if (runs.member, d.sort, d.tool) in known and correlation(d.marked, runs.side) ** 2 >= least
    ]
    return sorted(found, key=lambda d: (d.row, d.weak, len(set(d.seen)), d.value == ABSENT))


def find_causes(flips: Sequence[Flip]) -> Figures:
    """`causes`, which explain the most flips first, and `leads`, which may be chance."""
    p_values, chances = _test(flips)
    proven = [cause for cause, p_value in p_values.items() if p_value <= SIGNIFICANT]
    explained: dict[Cause, _Seen] = defaultdict(list)
    hinted: dict[Cause, _Seen] = defaultdict(list)
    sorts: Counter[str] = Counter()
    unproven: Counter[str | None] = Counter()
    in_all, in_the_rest = defaultdict[Cause, float](float), defaultdict[Cause, float](float)
    for flip, chance in zip(flips, chances, strict=True):
        found = bearing(flip, proven)
        for cause, share in chance.items():
            in_all[cause] += share
            in_the_rest[cause] += 0 if found else share
        # What follows from a cause goes with the verdict as well, so only the earliest counts.
        if found:
            explained[flip.cause(found[0])].append((flip, found[0]))
            sorts[found[0].sort] += 1
            continue
        unproven[flip.member] += 1
        if flip.alike:
            hinted[flip.member, JUDGEMENT, None].append((flip, None))
        for difference in flip.separating:
            hinted[flip.cause(difference)].append((flip, difference))
        sorts[
            JUDGEMENT if flip.alike else next((d.sort for d in flip.separating), UNEXPLAINED)
        ] += 1
    for member, total in unproven.items():
        judged = (member, JUDGEMENT, None)
        # A few runs are alike by luck, so it takes clearly more than half of the flips left.
        count = len(hinted.get(judged, ()))
        tail = sum(comb(total, k) for k in range(count, total + 1)) / 2**total
        p_values[judged] = min(1.0, tail * len(unproven))
        if p_values[judged] <= SIGNIFICANT:
            explained[judged] = hinted.pop(judged)

    def described(found: dict[Cause, _Seen], by_chance: dict[Cause, float]) -> list[Figures]:
        return [
            _described(cause, seen, p_values.get(cause, 1.0), by_chance.get(cause))
            for cause, seen in found.items()
        ]

    leads = described(
        {cause: seen for cause, seen in hinted.items() if cause not in explained}, in_the_rest
    )
    leads.sort(
        key=lambda lead: (round(lead["p_value"], 1), (lead["by_chance"] or 0) - lead["flips"])
    )
    return {
        "flips_examined": len(flips),
        "flip_sorts": dict(sorts.most_common()),
        "causes": sorted(described(explained, in_all), key=lambda cause: -cause["flips"]),
        "leads": [lead for lead in leads if _stands_out(lead, len(flips))][:_MAX_LEADS],
    }


def _stands_out(lead: Figures, flips: int) -> bool:
    return bool(lead["flips"] > (lead["by_chance"] or 0) and lead["flips"] >= min(2, flips / 4))


def _described(cause: Cause, seen: _Seen, p_value: float, chance: float | None) -> Figures:
    member, sort, tool = cause
    options = [
        [_way(flip, one) for one in (first, *bearing(flip, [cause]))]
        for flip, first in seen
        if first
    ]
    # Of the ways to put one flip, the one that most others share: the error, not each good result.
    common = Counter(way for own in options for way in set(own))
    ways = Counter(max(own, key=common.__getitem__) for own in options)
    return {
        "member": member,
        "sort": sort,
        "tool": tool,
        "headline": headline(sort, tool),
        "flips": len(seen),
        "by_chance": None if chance is None else round(chance, 1),
        "p_value": p_value,
        "how": dict(ways.most_common(3)),
        "ids": [flip.id for flip, _ in seen],
    }


def _way(flip: Flip, found: Difference) -> str:
    verdict = flip.verdicts[correlation(found.marked, flip.side) > 0]
    if found.sort == "tool":
        return f"called in the {verdict} runs"
    if found.sort == "arguments" or (found.weak and found.value != MORE):
        return f"{found.field or 'its text'} differs"
    value = "higher" if found.value == MORE else found.value[:50] + "…" * bool(found.value[50:])
    return f"{found.field or 'it'} is {value} in the {verdict} runs"


def _measures(flip: Flip) -> dict[_Measure, list[int]]:
    found = defaultdict(list)
    for place, difference in enumerate(flip.differences):
        for value in (None, difference.value):
            found[flip.cause(difference), difference.field, value].append(place)
    return found


def _test(flips: Sequence[Flip]) -> tuple[dict[Cause, float], list[dict[Cause, float]]]:
    """Each cause's p-value; and for each flip, how often a cause would separate it by chance."""
    # Chosen without a look at the verdicts, so the choice needs no allowance.
    common = Counter(measure for flip in flips for measure in _measures(flip))
    tested = [m for m, count in common.most_common(_MAX_MEASURES) if count >= _LEAST_FLIPS]
    scores = {measure: np.zeros(_DEALS, dtype=np.float32) for measure in tested}
    chances: list[dict[Cause, float]] = [{} for _ in flips]
    random = np.random.default_rng(0)
    for flip, chance in zip(flips, chances, strict=True):
        if not flip.differences:
            continue
        phi = _correlations(flip, random)
        places: dict[Cause, list[int]] = defaultdict(list)
        for measure, own in _measures(flip).items():
            if measure[2] is None:
                places[measure[0]] += own
            if measure in scores:
                signed = measure[2] is not None
                scores[measure] += phi[own].mean(axis=0) if signed else (phi[own] ** 2).max(axis=0)
        for cause, own in places.items():
            chance[cause] = float(((phi[own] ** 2).max(axis=0) >= SEPARATES - 1e-6).mean())
    p_values: dict[Cause, float] = {}
    if scores:
        alone = np.stack([_share_as_high(np.abs(score).round(3)) for score in scores.values()])
        luckiest = alone.min(axis=0)
        for (cause, _, _), observed in zip(scores, alone[:, 0], strict=True):
            p_values[cause] = min(p_values.get(cause, 1.0), float((luckiest <= observed).mean()))
    return p_values, chances


def _correlations(flip: Flip, random: np.random.Generator) -> Array:
    """Of each difference with each deal of the verdicts. The first deal is the real one."""

    def standardised(rows: Array) -> Array:
        return np.asarray((rows - rows.mean(1, keepdims=True)) / rows.std(1, keepdims=True))

    side = standardised(np.array([flip.side], dtype=float))
    deals = random.permuted(np.repeat(side, _DEALS, axis=0), axis=1)
    deals[0] = side
    marks = standardised(np.array([d.marked for d in flip.differences], dtype=float))
    return np.asarray(marks @ deals.T / len(flip.side))


def _share_as_high(scores: Array) -> Array:
    return np.asarray(1 - np.searchsorted(np.sort(scores), scores) / len(scores), dtype=np.float32)
