"""Which members, at how many runs, are worth paying for. The choice is cross-validated."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from math import comb

import numpy as np

from triage.domain.vote import NO_MAJORITY, majority
from triage.evaluation.metrics import UNMEASURED, Figures
from triage.evaluation.sheet import NOT_ASKED, Sheet
from triage.evaluation.statistics import Array

# The loss is in cases that an analyst looks at.
MISS_COST, _FALSE_ALARM, _DOLLAR, _UNPRICED_CALL = 20.0, 2.0, 1.0, 0.01
LEAST_CASES, MAX_CASES, _MAX_SUBSETS = 20, 5000, 512
_FOLDS, _BLOCKS, _REPEATS = 5, 20, 20
_RUNS_TRIED, _MAX_WINDOWS, _RANKED = (1, 2, 3, 5, 10, 20, 50), 5, 10
_MEASURES = ("missed", "false_alarms", "queue", "errors", "majority_missed", "calls", "cost")

Candidate = tuple[tuple[str, ...], int]
"""Members, and the most runs that each makes."""


def rank_committees(sheet: Sheet, truth: Array | None, miss_cost: float) -> Figures | None:
    """Without a `truth`, the whole committee's majority stands in for it."""
    reference = majority(sheet.counts()) if truth is None else truth
    known = np.flatnonzero(reference != UNMEASURED)
    if len(sheet.seats) < 2 or len(known) < LEAST_CASES:
        return None
    random = np.random.default_rng(0)
    rows = random.permutation(known)[:MAX_CASES]
    # Dealt out in the order of their verdicts, so that every fold has its share of attacks.
    rows = rows[np.argsort(reference[rows], kind="stable")]
    candidates = list(_candidates(sheet))
    scorer = _Scorer(sheet, rows, reference[rows])
    # By candidate, block of cases and measure.
    sums = np.stack([scorer.by_block(candidate) for candidate in candidates])
    sums *= len(known) / len(rows)
    priced = not np.isnan(sums).any()
    weights = [miss_cost, _FALSE_ALARM, 1, 0, 0, _UNPRICED_CALL * (not priced), _DOLLAR * priced]
    losses = np.nan_to_num(sums) @ np.array(weights) + 1e-9 * sums[:, :, _MEASURES.index("calls")]
    held_out, held_out_loss, chosen = np.zeros(len(_MEASURES)), 0.0, Counter[int]()
    for _ in range(_REPEATS):
        for fold in random.permutation(_BLOCKS).reshape(_FOLDS, -1):
            best = int(np.delete(losses, fold, axis=1).sum(axis=1).argmin())
            held_out += sums[best, fold].sum(axis=0) / _REPEATS
            held_out_loss += losses[best, fold].sum() / _REPEATS
            chosen[best] += 1
    totals, loss = sums.sum(axis=1), losses.sum(axis=1)

    def described(place: int) -> Figures:
        members, runs = candidates[place]
        return (
            {"members": list(members), "runs": runs}
            | _figures(totals[place], loss[place])
            | {"chosen_in": chosen[place] / (_REPEATS * _FOLDS)}
        )

    order, whole = np.argsort(loss, kind="stable").tolist(), len(candidates) - 1
    alone = [place for place in order if len(candidates[place][0]) == 1]

    def fewest_errors(places: list[int]) -> int:
        return min(places, key=lambda place: totals[place, _MEASURES.index("errors")])

    return {
        "cases": len(known),
        "against": "majority" if truth is None else "truth",
        "candidates": len(candidates),
        "miss_cost": miss_cost,
        # The best of many is flattered, so choosing must also pay on cases that had no say in it.
        "recommended": described(order[0] if held_out_loss < loss[whole] else whole),
        "held_out": _figures(held_out, held_out_loss),
        "whole": described(whole),
        "fewest_errors": described(fewest_errors(order)),
        "best_alone": described(fewest_errors(alone)),
        "ranking": [described(place) for place in order[:_RANKED]],
    }


def _figures(values: Array, loss: float) -> Figures:
    rounded = (None if np.isnan(value) else round(float(value), 4) for value in values)
    return dict(zip(_MEASURES, rounded, strict=True)) | {"loss": round(float(loss), 2)}


def _candidates(sheet: Sheet) -> Iterator[Candidate]:
    """The whole committee comes last. Of a large one, only the small subsets are tried."""
    members, subsets = sheet.members, list[tuple[str, ...]]()
    for size in range(1, len(members)):
        if size > 1 and len(subsets) + comb(len(members), size) > _MAX_SUBSETS:
            break
        subsets += list(combinations(members, size))
    for subset in [*subsets, tuple(members)]:
        most = max(len(sheet.columns(member)) for member in subset)
        yield from ((subset, runs) for runs in (*(n for n in _RUNS_TRIED if n < most), most))


class _Scorer:
    def __init__(self, sheet: Sheet, rows: Array, truth: Array) -> None:
        self._sheet, self._truth = sheet, truth
        self._choices, self._costs = sheet.choices[rows], sheet.numbers["cost"][rows]
        self._costs[(self._choices < 0) & np.isnan(self._costs)] = 0
        self._blocks = np.arange(len(rows)) % _BLOCKS

    def by_block(self, candidate: Candidate) -> Array:
        """The mean over several choices of runs, as no one run stands for a member."""
        members, runs = candidate
        seats = [self._sheet.columns(member) for member in members]
        most = max(map(len, seats))
        windows = [
            [own[(start + n) % len(own)] for own in seats for n in range(min(runs, len(own)))]
            for start in range(min(most, _MAX_WINDOWS) if runs < most else 1)
        ]
        by_case = np.mean([self._by_case(columns) for columns in windows], axis=0)
        return np.stack([np.bincount(self._blocks, values, _BLOCKS) for values in by_case], axis=1)

    def _by_case(self, columns: list[int]) -> list[Array]:
        """As in triage, a split or a case with no quorum goes to an analyst."""
        choices, truth = self._choices[:, columns], self._truth
        counts = np.stack([(choices == v).sum(axis=1) for v in range(len(self._sheet.verdicts))], 1)
        said, valid = majority(counts), counts.sum(axis=1)
        asked = (choices != NOT_ASKED).sum(axis=1)
        decided = (said != NO_MAJORITY) & (counts.max(axis=1) == valid) & (3 * valid >= 2 * asked)
        return [
            decided & (said < truth),
            decided & (said > truth),
            ~decided,
            said != truth,
            (said < truth) & (truth > 0),
            asked,
            self._costs[:, columns].sum(axis=1),
        ]
