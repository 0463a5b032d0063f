"""The estimators behind an evaluation. Intervals are at 95%, and treat cases as the sample.

SciPy and scikit-learn load slowly, so only the estimators that need them import them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import bdtr
lazy from sklearn.metrics import roc_auc_score

Array = NDArray[Any]

_Z = 1.959964
_RESAMPLES = 400


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def share(hits: int, total: int) -> Estimate | None:
    """A proportion with its Wilson interval."""
    # SciPy has this only in scipy.stats, whose import would add a second to every evaluation.
    if not total:
        return None
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return Estimate(hits / total, max(0.0, centre - reach), min(1.0, centre + reach))


def mean(values: Array) -> Estimate | None:
    """The mean of values that cannot be negative, with its normal interval."""
    if not len(values):
        return None
    centre = float(values.mean())
    reach = _Z * float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else 0.0
    return Estimate(centre, max(0.0, centre - reach), centre + reach)


def bootstrap(statistic: Callable[[Array, Array], float | None], rows: Array) -> Estimate | None:
    """A percentile interval. `statistic` takes the distinct rows, and how often each occurs."""
    distinct, weights = np.unique(rows, axis=0, return_counts=True)
    if not len(rows) or (value := statistic(distinct, weights)) is None:
        return None
    random = np.random.default_rng(0)
    draws = (random.multinomial(len(rows), weights / len(rows)) for _ in range(_RESAMPLES))
    values = [found for draw in draws if (found := statistic(distinct, draw)) is not None]
    low, high = np.percentile(values or [value], [2.5, 97.5])
    return Estimate(value, float(low), float(high))


def krippendorff_alpha(counts: Array, weights: Array) -> float | None:
    """For nominal verdicts. A row counts one case's votes for each verdict, two or more in all."""
    votes = counts.sum(axis=1)
    observed = weights @ ((votes**2 - (counts**2).sum(axis=1)) / (votes - 1))
    totals = (weights @ counts).astype(float)
    expected = (totals.sum() ** 2 - (totals**2).sum()) / (totals.sum() - 1)
    return float(1 - observed / expected) if expected else None


def entropy(counts: Array) -> Array:
    """Of each row's votes, in bits."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return np.asarray(np.abs((shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=1)))


def auroc(rows: Array, weights: Array) -> float | None:
    """The chance that a positive outscores a negative. A row is (score, is positive)."""
    if len(set(rows[weights > 0, 1])) < 2:
        return None
    return float(roc_auc_score(rows[:, 1], rows[:, 0], sample_weight=weights))


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact two-sided p-value, from the cases on which two evaluations differ."""
    return min(1.0, 2 * float(bdtr(min(only_first, only_second), only_first + only_second, 0.5)))


def binomial_tail(hits: int, tries: int, chance: float) -> float:
    """The chance of at least this many hits."""
    return float(bdtr(tries - hits, tries, 1 - chance))


def pass_k(passes: Array, runs: Array) -> list[Estimate]:
    """From k = 1, as in tau-bench: the mean over cases of C(passes, k) / C(runs, k).

    A row is a case and a column a member. A case counts towards k if it has that many runs.
    """
    found, chance = [], np.ones(passes.shape)
    for k in range(int(runs.max())):
        chance = chance * np.maximum(passes - k, 0) / np.maximum(runs - k, 1)
        members = (runs > k).sum(axis=1)
        by_case = (chance * (runs > k)).sum(axis=1)[members > 0] / members[members > 0]
        if estimate := mean(by_case):
            found.append(Estimate(estimate.value, estimate.low, min(estimate.high, 1.0)))
    return found
