"""Memory's own opinion: a Gaussian process that corrects the committee's vote by the labels.

It suits a few dozen labels, knows how unsure it is, and has an exact leave-one-out error.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from memory.features import Features, Floats, Item, Rows, Weights

VOTE_PRIOR = 0.3
LABEL_NOISE = 0.1
# The labels choose among these; the first stands until another explains them clearly better.
CANDIDATES = (Weights(0.1, 0.5), Weights(0.1, 0.0), Weights(0.5, 0.5), Weights(0.5, 0.0))
FIRST_CANDIDATE_EDGE = 1.0
# How far the labels must outweigh a unanimous committee. Doubting a dismissal takes less.
OBJECT_TO_DISMISSAL, OBJECT_TO_ESCALATION = 0.03, 0.15
MIN_RELIABLE_MARGIN = 0.05
MAX_SHARE_OVERLOOKED = 0.1


@dataclass(frozen=True)
class Opinion:
    verdict: int
    objects: bool
    """Strong enough to send a case to review against a unanimous committee."""
    reliable: bool
    """Opinions this strong have a cross-validated error under the limit."""


class Model:
    """Fitted to the labelled items; has an opinion on every item."""

    def __init__(self, items: Sequence[Item], verdicts: int) -> None:
        self.features = Features(items, verdicts)
        self._labelled: Rows = np.flatnonzero([item.label is not None for item in items])
        self._labels = np.array([item.label for item in items if item.label is not None], dtype=int)
        self._targets = np.eye(verdicts)[self._labels]
        prior = VOTE_PRIOR * self.features.vote_share
        residual = self._targets - prior[self._labelled]
        residual -= residual.mean(axis=1, keepdims=True)
        self._weights, self._inverse = self._choose(residual)
        self._coefficients = self._inverse @ residual
        self.scores = prior + self.features.project(
            self._labelled, self._coefficients, self._weights
        )

    def _choose(self, residual: Floats) -> tuple[Weights, Floats]:
        """The weights under which the labels are most likely, and the inverse of their kernel."""
        rows = self._labelled
        identity = np.eye(len(rows))
        if not len(rows):
            return CANDIDATES[0], identity
        content = self.features.content(rows, rows) + LABEL_NOISE * identity
        votes, time = self.features.votes(rows, rows), self.features.time(rows, rows)
        fits: list[tuple[float, Weights, Any]] = []
        for weights in CANDIDATES:
            factor = cho_factor(content + weights.votes * votes + weights.time * time)
            misfit = np.sum(residual * cho_solve(factor, residual))
            evidence = -len(rows) / 2 * np.log(misfit) - np.log(np.diag(factor[0])).sum()
            fits.append((evidence + FIRST_CANDIDATE_EDGE * (not fits), weights, factor))
        _, weights, factor = max(fits, key=lambda fit: fit[0])
        return weights, cho_solve(factor, identity)

    def covariance(self, rows: Rows) -> Floats:
        """How much the items at `rows` can still tell about each other."""
        known = self.features.kernel(rows, self._labelled, self._weights)
        return self.features.kernel(rows, rows, self._weights) - known @ self._inverse @ known.T

    def opinions(self, max_error: float) -> list[Opinion]:
        verdict, margin = lead(self.scores)
        objects = margin > np.where(verdict == 0, OBJECT_TO_ESCALATION, OBJECT_TO_DISMISSAL)
        reliable = margin >= self._reliable_margins(max_error)[verdict]
        return list(map(Opinion, verdict.tolist(), objects.tolist(), reliable.tolist()))

    def _reliable_margins(self, max_error: float) -> Floats:
        """For each verdict, the least margin above which held-out opinions err rarely enough."""
        held_out = self._targets - self._coefficients / np.diag(self._inverse)[:, None]
        verdict, margin = lead(held_out)
        # Opinions resolve split cases, so the easy, unanimous ones must not flatter the estimate.
        hard = self.features.vote_share[self._labelled].max(axis=1) < 1
        least = np.full(self.scores.shape[1], np.inf)
        for candidate in range(len(least)):
            rows = np.flatnonzero(hard & (verdict == candidate))
            rows = rows[np.argsort(-margin[rows], kind="stable")]
            errors = np.cumsum(self._labels[rows] != candidate)
            # Half an error is added, so that a few lucky cases prove nothing.
            passes = (errors + 0.5) / np.arange(2, len(rows) + 2) < max_error
            # Where one verdict is rare, always giving the other would pass that test alone.
            passes &= errors < MAX_SHARE_OVERLOOKED * np.sum(self._labels != candidate)
            if passes.any():
                least[candidate] = max(margin[rows[passes][-1]], MIN_RELIABLE_MARGIN)
        return least


def lead(scores: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Each row's best verdict and its lead over the next. A tie goes to the more serious."""
    scores = scores.round(9)
    ordered = np.sort(scores, axis=1)
    return scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1), ordered[:, -1] - ordered[:, -2]
