"""Memory's own opinion: a Gaussian process that corrects the committee's vote by the labels.

It suits a few dozen labels, knows how unsure it is, and has an exact leave-one-out error.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit, softmax

from memory.features import Features, Floats, Item, Rows, Weights

VOTE_PRIOR = 0.3
LABEL_NOISE = 0.1
# The labels choose among these. A head start, in log likelihood, goes to a modest trust in single
# members, and to using time or not, as the votes suggest.
CANDIDATES = (Weights(0.1, 0.5), Weights(0.1, 0.0), Weights(0.5, 0.5), Weights(0.5, 0.0))
MODEST_VOTES_EDGE, TIME_EDGE = 1.0, 3.0
# How far the labels must outweigh a unanimous committee. Doubting a dismissal takes less.
OBJECT_TO_DISMISSAL, OBJECT_TO_ESCALATION = 0.03, 0.3
# An opinion may decide once this many split cases are labelled, and only if its own expected error
# is within the limit, or for an attack within this factor of it.
MIN_TESTED, WORST_CASE_FACTOR = 16, 3
MAX_SHARE_OVERLOOKED = 0.5
_CHUNK = 2048
_SLOPES = np.geomspace(1, 30, 24)
_FLOORS = np.geomspace(0.0001, 0.3, 10)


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
        self._cases = np.array([item.cases for item in items])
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
        bursts = self.features.verdicts_come_in_bursts()
        edges = {
            weights: MODEST_VOTES_EDGE * (weights.votes == CANDIDATES[0].votes)
            + TIME_EDGE * (bool(weights.time) == bursts)
            for weights in CANDIDATES
        }
        if not len(rows):
            return max(edges, key=edges.__getitem__), identity
        content = self.features.content(rows, rows) + LABEL_NOISE * identity
        votes, time = self.features.votes(rows, rows), self.features.time(rows, rows)
        fits: list[tuple[float, Weights, Any]] = []
        for weights in CANDIDATES:
            factor = cho_factor(content + weights.votes * votes + weights.time * time)
            misfit = np.sum(residual * cho_solve(factor, residual))
            evidence = -len(rows) / 2 * np.log(misfit) - np.log(np.diag(factor[0])).sum()
            fits.append((evidence + edges[weights], weights, factor))
        _, weights, factor = max(fits, key=lambda fit: fit[0])
        return weights, cho_solve(factor, identity)

    def covariance(self, rows: Rows) -> Floats:
        """How much the items at `rows` can still tell about each other."""
        known = self.features.kernel(rows, self._labelled, self._weights)
        prior = self.features.kernel(rows, rows, self._weights)
        return np.asarray(prior - known @ self._inverse @ known.T)

    def opinions(self, max_error: float, max_missed: float) -> list[Opinion | None]:
        """None where it has nothing to add to votes that all agree."""
        verdict, margin = lead(self.scores)
        objects = margin > np.where(verdict == 0, OBJECT_TO_ESCALATION, OBJECT_TO_DISMISSAL)
        reliable = self._reliable(verdict, margin, max_error, max_missed)
        share = self.features.vote_share
        speaks = (share.max(axis=1) < 1) | (objects & (share.argmax(axis=1) != verdict))
        found = map(Opinion, verdict.tolist(), objects.tolist(), reliable.tolist(), strict=True)
        return [opinion if says else None for opinion, says in zip(found, speaks, strict=True)]

    def _spread(self, rows: Rows) -> Floats:
        """The standard deviation of a label on each of these items."""
        parts = []
        for chunk in np.array_split(rows, len(rows) // _CHUNK + 1):
            known = self.features.kernel(chunk, self._labelled, self._weights)
            explained = np.sum(known @ self._inverse * known, axis=1)
            parts.append(self.features.own(chunk, self._weights) - explained)
        return np.asarray(np.sqrt(np.concatenate(parts) + LABEL_NOISE))

    def _reliable(
        self, verdict: Rows, margin: Floats, max_error: float, max_missed: float
    ) -> NDArray[np.bool_]:
        """The strongest opinions on split items, while their error by case stays in bounds."""
        precision = np.diag(self._inverse)
        said, held_out = lead(self._targets - self._coefficients / precision[:, None])
        held_out *= np.sqrt(precision)
        wrong = said != self._labels
        # Opinions resolve split cases, so the easy, unanimous ones must not flatter the estimate.
        agreement = self.features.vote_share.max(axis=1)
        tested = agreement[self._labelled] < 1
        reliable = np.zeros(len(margin), dtype=np.bool_)
        for candidate in range(self.scores.shape[1] if tested.sum() >= MIN_TESTED else 0):
            mine, others = said == candidate, self._labels != candidate
            if np.sum(tested & mine) < MIN_TESTED / 4:
                continue
            # Where one verdict is rare, always giving the other would look accurate.
            if np.sum(mine & others) >= MAX_SHARE_OVERLOOKED * others.sum():
                continue
            rows = np.flatnonzero((agreement > 0) & (agreement < 1) & (verdict == candidate))
            strength = margin[rows] / self._spread(rows)
            error = expected_error(held_out[tested], wrong[tested], strength)
            order = np.argsort(-strength, kind="stable")
            cases = self._cases[rows[order]]
            # Of all dismissals, the analysts' own included, only so many may be attacks.
            judged = np.sum(self._labels == 0) if candidate == 0 else 0
            mean = np.cumsum(error[order] * cases) / np.maximum(judged + np.cumsum(cases), 1)
            reliable[rows[order]] = (mean < (max_error if candidate else max_missed)) & (
                error[order] < (WORST_CASE_FACTOR if candidate else 1) * max_error
            )
        return reliable


def expected_error(tested: Floats, wrong: NDArray[np.bool_], strengths: Floats) -> Floats:
    """The chance of error at each strength, given which held-out opinions were wrong.

    Error falls with strength at an unknown rate, to an unknown floor. Every such curve counts by
    how well it fits, so a few lucky cases promise little.
    """
    slope, floor = (grid.reshape(-1, 1) for grid in np.meshgrid(_SLOPES, _FLOORS))

    def curves(at: Floats) -> Floats:
        return np.asarray(floor + (1 - 2 * floor) * expit(-slope * at))

    chance = curves(tested)
    fit = softmax(np.log(np.where(wrong, chance, 1 - chance)).sum(axis=1))
    steps = np.linspace(0, 5, 501)
    return np.asarray(np.interp(strengths, steps, fit @ curves(steps)))


def lead(scores: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Each row's best verdict and its lead over the next. A tie goes to the more serious."""
    scores = scores.round(9)
    ordered = np.sort(scores, axis=1)
    return scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1), ordered[:, -1] - ordered[:, -2]
