"""Tests for change between two windows of time.

Alerts come in bursts, so single cases are not independent. Each window is cut into blocks of time,
and the tests shuffle whole blocks: one noisy hour can then never be a change.
"""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.preprocessing import normalize

from memory.scorers import Floats
from memory.terms import incidence

BLOCKS, MIN_BLOCKS = 7, 4
# For each of the three tests. Together they alarm in at most 3% of unchanged windows.
LEVEL = 0.01
_SHUFFLES, _MAX_TERMS = 3000, 4000
_NEAR, _TEMPERATURE = 0.4, 0.05
_MAX_WEIGHT = 20.0

Ints = NDArray[np.intp]


@dataclass(frozen=True)
class ShareChange:
    name: str
    before: float
    now: float


@dataclass(frozen=True)
class Change:
    changed: bool
    p_value: float | None
    """None if there is too little to test."""
    moved: list[ShareChange]

    @property
    def summary(self) -> str:
        if self.p_value is None:
            return "too little to test"
        return f"{'changed' if self.changed else 'no change found'} (p = {self.p_value:.3f})"


UNTESTED = Change(False, None, [])


def blocks_of(times: Floats, recent: NDArray[np.bool_], keys: Sequence[str]) -> Ints:
    """Each case's block. Those of the recent window are the first `BLOCKS`."""
    spans = [max(float(np.ptp(times[side])), 1e-9) for side in (recent, ~recent)]
    counts = [BLOCKS, int(np.clip(round(BLOCKS * spans[1] / spans[0]), BLOCKS, 4 * BLOCKS))]
    blocks = np.zeros(len(times), dtype=np.intp)
    for side, span, count, first in zip((recent, ~recent), spans, counts, (0, BLOCKS), strict=True):
        found = np.minimum((times[side] - times[side].min()) / span * count, count - 1).astype(int)
        if len(set(found)) < MIN_BLOCKS:
            # The times say too little, so at least twins stay together.
            found = np.array([zlib.crc32(key.encode()) for key in compress(keys, side)]) % count
        blocks[side] = first + found
    return blocks


def _shuffled(table: Floats, recent: NDArray[np.bool_]) -> tuple[float, Floats, Floats]:
    """For blocks by columns: the p-value of any change, and each column's z and adjusted p."""
    table = table - table.mean(axis=0)
    table /= np.maximum(np.sqrt(np.square(table).sum(axis=0)), 1e-9)
    rng = np.random.default_rng(0)
    orders = np.vstack([recent, rng.permuted(np.tile(recent, (_SHUFFLES, 1)), axis=1)])
    z = orders.astype(np.float32) @ table.astype(np.float32)
    largest, overall = np.abs(z).max(axis=1), np.square(z).sum(axis=1)
    adjusted = 1 - np.searchsorted(np.sort(largest), np.abs(z[0]) - 1e-5) / len(z)
    # One term that moves a lot, or many that move a little.
    p_value = 2 * min(adjusted.min(), np.mean(overall >= overall[0] * (1 - 1e-5)))
    return min(float(p_value), 1.0), z[0], adjusted


def _by_block(blocks: Ints, weights: Floats) -> tuple[Any, NDArray[np.bool_]] | None:
    used, rows = np.unique(blocks, return_inverse=True)
    if min(np.sum(used < BLOCKS), np.sum(used >= BLOCKS)) < MIN_BLOCKS:
        return None
    return sparse.csr_array((weights, (rows, np.arange(len(rows))))), used < BLOCKS


def shares_changed(terms: Sequence[Collection[str]], weights: Floats, blocks: Ints) -> Change:
    """Whether the share of cases that have each term has changed."""
    if (found := _by_block(blocks, weights)) is None or not any(terms):
        return UNTESTED
    (summing, recent), (matrix, names) = found, incidence(terms)
    columns = np.argsort(-(matrix.T @ weights), kind="stable")[:_MAX_TERMS]
    sums, sizes = (summing @ matrix[:, columns]).toarray(), summing.sum(axis=1)[:, None]
    p_value, z, adjusted = _shuffled(
        (sums - sizes * sums.sum(0) / sizes.sum()) / sizes**0.5, recent
    )
    before, now = (sums[side].sum(axis=0) / sizes[side].sum() for side in (~recent, recent))
    moved = [
        ShareChange(names[columns[c]], float(before[c]), float(now[c]))
        for c in np.argsort(-np.abs(now - before), kind="stable")
        if abs(z[c]) >= 0.75 * np.abs(z).max() or adjusted[c] <= 5 * LEVEL
    ]
    return Change(p_value <= LEVEL, p_value, moved if p_value <= LEVEL else [])


def labelling_changed(
    similarity: Floats, verdicts: Ints, kinds: Sequence[str], blocks: Ints
) -> tuple[Change, list[int]]:
    """Whether like cases now get other labels; and the places of the labels that look stale.

    Each label is set against those of its neighbours in both windows, so a new mix of cases that
    are labelled as ever shows nothing. A move is in the share of labels above the least serious.
    """
    similarity = np.where(blocks[:, None] == blocks, -1, similarity)
    nearest = similarity.max(axis=1, initial=-1)
    rows = np.flatnonzero(nearest >= _NEAR)
    if (found := _by_block(blocks[rows], np.ones(len(rows)))) is None:
        return UNTESTED, []
    summing, recent = found
    labels = np.eye(verdicts.max() + 1)[verdicts]
    closeness = np.exp((similarity[rows] - nearest[rows, None]) / _TEMPERATURE)
    surprise = labels[rows] - closeness @ labels / closeness.sum(axis=1, keepdims=True)
    # Scaled up below, the last decimals would pass for a change.
    surprise[np.abs(surprise) < 0.05] = 0
    member, names = incidence([{"", kinds[row]} for row in rows.tolist()])
    table = np.hstack([(summing @ member.multiply(s[:, None])).toarray() for s in surprise.T])
    p_value, _, adjusted = _shuffled(table / summing.sum(axis=1)[:, None] ** 0.5, recent)
    if p_value > LEVEL:
        return Change(False, p_value, []), []
    adjusted = adjusted.reshape(-1, len(names)).min(axis=0)
    now, kind_of = blocks < BLOCKS, np.array(kinds)
    moved = []
    for name, p in sorted(zip(names, adjusted, strict=True), key=lambda pair: pair[1]):
        sides = [verdicts[(kind_of == name) & side] > 0 for side in (~now, now)]
        if name and p <= max(5 * LEVEL, float(adjusted.min())) and all(map(len, sides)):
            moved.append(ShareChange(name, float(sides[0].mean()), float(sides[1].mean())))
    recently = np.where(now, similarity, -1)
    overtaken = (recently.max(axis=1) >= _NEAR) & (verdicts[recently.argmax(axis=1)] != verdicts)
    blamed = np.isin(kind_of, [move.name for move in moved]) | (not moved)
    return Change(True, p_value, moved), np.flatnonzero(~now & overtaken & blamed).tolist()


def importance(checked: Sequence[Collection[str]], today: Sequence[Collection[str]]) -> Floats:
    """Weights, with a mean of 1, under which the checked cases resemble today's traffic."""
    matrix = normalize(incidence([*checked, *today])[0])
    is_today = np.arange(matrix.shape[0]) >= len(checked)
    balanced = np.where(is_today, len(checked) / len(today), 1)
    model = LogisticRegression().fit(matrix, is_today, sample_weight=balanced)
    odds = np.minimum(np.exp(model.decision_function(matrix[: len(checked)])), _MAX_WEIGHT)
    return np.asarray(odds / odds.mean())
