"""What memory's opinion is learned from, as one kernel with a weight for each part."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from memory.pattern import Pattern

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Weights = Mapping[str, float]

# Before any label. Kinds and single members say little until labels show that they do.
PRIOR = {"words": 1.0, "meaning": 1.0, "entities": 1.0, "kind": 0.1, "votes": 0.1, "time": 1.0}
_TIME_WITHOUT_BURSTS = 0.01
# Alerts of one step in an incident are minutes apart; those of one incident, hours.
BURST_SECONDS = (300.0, 7200.0)
_BURST_Z = 2.5


@dataclass(frozen=True)
class Item:
    """A group of twins."""

    pattern: Pattern
    vector: NDArray[np.float32] | None
    time: float | None
    votes: Mapping[str, Sequence[int]]
    """For each member, its number of votes for each verdict."""
    label: int | None = None
    cases: int = 1
    """Those that have no label."""
    entities: Sequence[str] = ()
    """Its users, hosts and addresses."""


class Features:
    def __init__(self, items: Sequence[Item], verdicts: int) -> None:
        members = sorted({member for item in items for member in item.votes})
        counts = np.zeros((len(items), len(members), verdicts))
        for column, member in enumerate(members):
            counts[:, column] = [item.votes.get(member, [0] * verdicts) for item in items]
        total = counts.sum(axis=1)
        self.vote_share: Floats = total / np.maximum(total.sum(axis=1, keepdims=True), 1)
        shares = counts / np.maximum(counts.sum(axis=2, keepdims=True), 1)
        votes = (shares - shares.mean(axis=2, keepdims=True)).reshape(len(items), -1)
        # Votes that agree would explain the easy labels, which then taught nothing of the content.
        votes[self.vote_share.max(axis=1) == 1] = 0
        vectors = [item.vector for item in items if item.vector is not None]
        embedded = len(vectors) == len(items)
        self.parts: dict[str, Any] = {
            "words": tf_idf([item.pattern.words for item in items]),
            "meaning": np.stack(vectors) if embedded else np.zeros((len(items), 1)),
            # One step in the graph of alerts that share an entity. A rare entity counts for more.
            "entities": tf_idf(_numbered(item.entities for item in items)),
            "kind": tf_idf(_numbered([item.pattern.kind] for item in items)),
            "votes": votes * np.sqrt(2 / max(len(members), 1)),
        }
        """A row for each item. Time, whose kernel is no product of rows, is kept apart."""
        self._times = np.array([np.nan if item.time is None else item.time for item in items])

    def prior(self) -> Weights:
        return PRIOR if self._votes_come_in_bursts() else PRIOR | {"time": _TIME_WITHOUT_BURSTS}

    def _votes_come_in_bursts(self) -> bool:
        """Whether cases next to each other in time get more alike votes than chance would give."""
        rows = np.flatnonzero(~np.isnan(self._times) & self.vote_share.any(axis=1))
        dismissing = self.vote_share[rows[np.argsort(self._times[rows], kind="stable")], 0]
        if len(rows) < 2 or not (centred := dismissing - dismissing.mean()).any():
            return False
        return bool(
            centred[1:] @ centred[:-1] / (centred @ centred) * np.sqrt(len(rows)) > _BURST_Z
        )

    def likeness(self, part: str, rows: Rows, columns: Rows) -> Floats:
        if part == "time":
            apart = np.abs(self._times[rows, None] - self._times[columns])
            closeness = sum(np.exp(-apart / scale) for scale in BURST_SECONDS) / len(BURST_SECONDS)
            return np.asarray(np.nan_to_num(closeness))
        left, right = (self.parts[part][side].astype(float) for side in (rows, columns))
        return np.asarray(safe_sparse_dot(left, right.T, dense_output=True))

    def kernel(self, rows: Rows, columns: Rows, weights: Weights) -> Floats:
        parts = (weight * self.likeness(part, rows, columns) for part, weight in weights.items())
        return np.asarray(sum(parts))

    def own(self, rows: Rows, weights: Weights) -> Floats:
        """The kernel of each item with itself."""
        found = weights["time"] * ~np.isnan(self._times[rows])
        for part, matrix in self.parts.items():
            found += weights[part] * row_norms(matrix[rows], squared=True)
        return np.asarray(found)

    def project(self, columns: Rows, coefficients: Floats, weights: Weights) -> Floats:
        """`kernel(all items, columns) @ coefficients`, without building that matrix."""
        found = np.zeros((len(self._times), coefficients.shape[1]))
        for part, matrix in self.parts.items():
            direction = matrix[columns].T @ coefficients
            found += weights[part] * (matrix @ direction.astype(matrix.dtype))
        for scale in BURST_SECONDS:
            times = self._times / scale
            both_ways = _decayed(times, times[columns], coefficients, "right")
            both_ways += _decayed(-times, -times[columns], coefficients, "left")
            found += weights["time"] / len(BURST_SECONDS) * both_ways
        return found

    def base_rate(self, columns: Rows, coefficients: Floats, weights: Weights) -> Floats:
        """The part of that projection that comes from what all texts share."""
        shared = self.parts["meaning"][:, 0]
        return np.asarray(weights["meaning"] * np.outer(shared, shared[columns] @ coefficients))


def _decayed(times: Floats, starts: Floats, amounts: Floats, side: Any) -> Floats:
    """At each time, what is left of the amounts that started before it and decay exponentially."""
    order = np.argsort(starts)[: np.sum(~np.isnan(starts))]
    starts = np.append(-np.inf, starts[order])
    left = np.vstack([np.zeros(amounts.shape[1]), amounts[order]])
    for place, share in enumerate(np.exp(-np.diff(starts)), 1):
        left[place] += share * left[place - 1]
    last = np.searchsorted(starts, times, side) - 1
    return np.asarray(np.nan_to_num(np.exp(starts[last] - times))[:, None] * left[last])


def _numbered(name_sets: Iterable[Sequence[str]]) -> list[NDArray[np.int64]]:
    numbers: dict[str, int] = {}
    return [
        np.array([numbers.setdefault(name, len(numbers)) for name in names], dtype=np.int64)
        for names in name_sets
    ]


def tf_idf(word_sets: Sequence[NDArray[np.int64]]) -> Any:
    words, columns = np.unique(np.concatenate(word_sets), return_inverse=True)
    starts, shape = np.cumsum([0, *map(len, word_sets)]), (len(word_sets), max(len(words), 1))
    counts = sparse.csr_array((np.ones(len(columns)), columns, starts), shape=shape)
    return sparse.csr_array(TfidfTransformer().fit_transform(counts))
