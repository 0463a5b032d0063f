"""Memory's own opinion: a Gaussian process that corrects the committee's vote by the labels.

It learns from a few dozen labels, knows how unsure it is, and has an exact leave-one-out error.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit, softmax

from memory.features import Features, Floats, Item, Rows
from memory.weights import choose_weights

VOTE_PRIOR = 0.3
# The fit grows with the cube of this. Of more labels, it takes those that teach the most.
MAX_FITTED = 1500
# To doubt a dismissal, and an escalation: how far the labels must outweigh a unanimous committee,
# and the share of such doubts that analysts must have borne out.
OBJECTIONS = ((0.03, 0.05), (0.15, 0.25))
# An opinion may decide once this many split cases are labelled, and only if its own expected error
# is within the limit, or for an attack within this factor of it.
MIN_TESTED, WORST_CASE_FACTOR = 16, 3
# Fewer labels than this say too little about a verdict.
_FEW = 4
MAX_SHARE_OVERLOOKED = 0.5
_CHUNK = 2048
_SLOPES = np.geomspace(1, 30, 24)
_FLOORS = np.geomspace(0.001, 0.3, 10)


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
        self._prior = VOTE_PRIOR * self.features.vote_share
        self._residual = np.eye(verdicts)[self._labels] - self._prior[self._labelled]
        self._residual -= self._residual.mean(axis=1, keepdims=True)
        self.weights, self.noise = choose_weights(self.features, self._labelled, self._residual)
        places = np.arange(len(self._labelled))
        if len(places) <= MAX_FITTED:
            self._fit(places)
            return
        # A label that the others predict well would change little, so the worst predicted join.
        self._fit(places[: MAX_FITTED // 2])
        for _ in range(2):
            rest = np.delete(places, self._fitted)
            miss = (self._residual - (self.scores - self._prior)[self._labelled])[rest]
            worst = np.argsort(-np.square(miss).sum(axis=1).round(6), kind="stable")
            self._fit(np.append(self._fitted, rest[worst[: MAX_FITTED // 4]]))

    def _fit(self, places: Rows) -> None:
        """To the labels at these places."""
        self._fitted, self._rows = places, self._labelled[places]
        identity = np.eye(len(places))
        kernel = self.features.kernel(self._rows, self._rows, self.weights)
        self._inverse = cho_solve(cho_factor(kernel + self.noise * identity), identity)
        self._coefficients = self._inverse @ self._residual[places]
        learned = self.features.project(self._rows, self._coefficients, self.weights)
        self.scores = self._prior + learned

    def covariance(self, rows: Rows) -> Floats:
        """How much the items at `rows` can still tell about each other."""
        known = self.features.kernel(rows, self._rows, self.weights)
        prior = self.features.kernel(rows, rows, self.weights)
        return np.asarray(prior - known @ self._inverse @ known.T)

    def opinions(self, max_error: float, max_missed: float) -> list[Opinion | None]:
        """None where it has nothing to add to votes that all agree."""
        verdict, margin = lead(self.scores)
        objects = self._objections(verdict, margin)
        reliable = self._reliable(verdict, margin, max_error, max_missed)
        share = self.features.vote_share
        speaks = (share.max(axis=1) < 1) | (objects & (share.argmax(axis=1) != verdict))
        found = map(Opinion, verdict.tolist(), objects.tolist(), reliable.tolist(), strict=True)
        return [opinion if says else None for opinion, says in zip(found, speaks, strict=True)]

    @cached_property
    def _held_out(self) -> tuple[Rows, Floats]:
        """The verdict on each labelled item, and its lead, had that one label not been given."""
        scores = self.scores[self._labelled]
        change = self._coefficients / np.diag(self._inverse)[:, None]
        scores[self._fitted] = self._prior[self._rows] + self._residual[self._fitted] - change
        return lead(scores)

    def _objections(self, verdict: Rows, margin: Floats) -> NDArray[np.bool_]:
        said, strength = self._held_out
        share = self.features.vote_share[self._labelled]
        objected = (share.max(axis=1) == 1) & (share.argmax(axis=1) != said)
        limits = []
        for dismissing, (least, worth_it) in enumerate(OBJECTIONS):
            rows = objected & ((said == 0) == dismissing) & (strength > least)
            upheld = (said == self._labels)[rows]
            limits.append(max(least, idle_strength(strength[rows], upheld, worth_it)))
        # A few labelled attacks are no reason to doubt every dismissal, however unlike them.
        base_rate = self.features.base_rate(self._rows, self._coefficients, self.weights)
        like_attacks = (margin > limits[0]) & (lead(self.scores - base_rate)[0] > 0)
        # An attack may copy harmless cases, so the committee must first have raised a false alarm.
        overruled = np.any((self._labels == 0) & share.any(axis=1) & (share[:, 0] < 0.5))
        # Until it has seen what attacks look like, everything is nearest to a harmless case.
        like_false_alarms = (margin > limits[1]) & overruled & (np.sum(self._labels > 0) >= _FEW)
        return np.asarray(np.where(verdict == 0, like_false_alarms, like_attacks))

    def _spread(self, rows: Rows) -> Floats:
        """The standard deviation of a label on each of these items."""
        parts = []
        for chunk in np.array_split(rows, len(rows) // _CHUNK + 1):
            known = self.features.kernel(chunk, self._rows, self.weights)
            explained = np.sum(known @ self._inverse * known, axis=1)
            parts.append(self.features.own(chunk, self.weights) - explained)
        return np.asarray(np.sqrt(np.concatenate(parts) + self.noise))

    def _reliable(
        self, verdict: Rows, margin: Floats, max_error: float, max_missed: float
    ) -> NDArray[np.bool_]:
        """The strongest opinions on split items, while their error by case stays in bounds."""
        said, held_out = self._held_out[0], self._held_out[1].copy()
        wrong = said != self._labels
        # Opinions resolve split cases, so the easy, unanimous ones must not flatter the estimate.
        agreement = self.features.vote_share.max(axis=1)
        tested = agreement[self._labelled] < 1
        held_out[self._fitted] *= np.sqrt(np.diag(self._inverse))
        unfitted = np.setdiff1d(np.flatnonzero(tested), self._fitted)
        held_out[unfitted] /= self._spread(self._labelled[unfitted])
        reliable = np.zeros(len(margin), dtype=np.bool_)
        for candidate in range(self.scores.shape[1] if tested.sum() >= MIN_TESTED else 0):
            mine, others = said == candidate, self._labels != candidate
            if np.sum(tested & mine) < _FEW:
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


def idle_strength(strengths: Floats, upheld: NDArray[np.bool_], worth_it: float) -> float:
    """Up to this strength, analysts have borne out too few objections for them to be worth it."""
    order = np.argsort(strengths, kind="stable")
    saved = np.cumsum([0, *(worth_it - upheld[order])])
    # The lowest limit within one objection of the best, so that a few wrong labels cannot raise it.
    return float([0, *strengths[order]][np.argmax(saved >= saved.max() - 1)])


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
