"""Is a case unlike all labelled ones? The threshold comes from held-out cases (conformal)."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax

from memory.embedding import distinctive
from memory.pattern import Pattern
from memory.scorers import Floats, Known, Points, fit_scorers

Rows = NDArray[np.intp]

MIN_PATTERNS = 8
_MIX_SPREAD, _MAX_EVIDENCE = 0.3, 100
_FOLDS, _ENOUGH_HELD_OUT, _MAX_CLASSES = 5, 2000, 300
_SAME_KIND_COSINE, _ALIKE_COSINE = 0.6, 0.8


@dataclass(frozen=True)
class LabelledPattern:
    pattern: Pattern
    verdict: str
    cases: int


def labels_needed(false_alarms: float) -> int:
    """With fewer, not even the strangest held-out case would promise that rate."""
    return math.ceil(1 / false_alarms)


def is_enough(history: Sequence[LabelledPattern], false_alarms: float) -> bool:
    cases = sum(item.cases for item in history)
    return len(history) >= MIN_PATTERNS and cases >= labels_needed(false_alarms)


class Detector:
    def __init__(
        self, history: Sequence[LabelledPattern], points: Points, false_alarms: float
    ) -> None:
        # Two verdicts are too coarse to say what is usual, so each kind of alert is a class.
        names = [(item.verdict, item.pattern.kind) for item in history]
        common = dict(Counter(names).most_common(_MAX_CLASSES))
        classes = _numbered([str(name if name in common else name[0]) for name in names])
        kinds = _numbered([item.pattern.kind for item in history])
        order = np.argsort([item.pattern.key for item in history], kind="stable")

        held, table, novel = _held_out(points, classes, order, kinds, whole=False)
        # A case whose kind was held out whole is truly novel, and flagging it is no false alarm.
        if is_enough([history[row] for row in held[~novel]], false_alarms):
            table = table[~novel]
        self._centre, spread = table.mean(axis=0), table.std(axis=0)
        self._scale = (spread > 1e-9) / np.maximum(spread, 1e-9)
        # The workspace's own kinds, or else its verdicts, stand in for what is still to come.
        groups = kinds if kinds.max() + 1 >= _FOLDS else classes
        if groups.max() + 1 >= _FOLDS:
            _, trial, novel = _held_out(points, classes, order, groups, whole=True)
            self._scale *= choose_mix((trial - self._centre) * self._scale, novel)
        else:
            self._scale /= len(spread)
        ordered = np.sort((table - self._centre) @ self._scale)
        self.threshold = float(
            ordered[min(math.ceil((len(ordered) + 1) * (1 - false_alarms)), len(ordered)) - 1]
        )
        self._known = Known(points, classes)
        self._scores = fit_scorers(self._known)

    def score(self, points: Points) -> Floats:
        """In standard deviations of the held-out cases. Above `threshold`, a case is novel."""
        return np.asarray((self._scores(points) - self._centre) @ self._scale)

    def strange_words(self, vector: Floats, words: frozenset[int]) -> set[int]:
        """Those in no labelled case, or else those that its nearest class lacks."""
        nearest = int(self._known.cosines(vector[None]).argmax())
        unseen = {word for word in words if word not in self._known.frequency}
        return unseen or set(words - self._known.vocabularies[nearest])


def _numbered(names: Sequence[str]) -> Rows:
    return np.unique(names, return_inverse=True)[1]


def _held_out(
    points: Points, classes: Rows, order: Rows, groups: Rows, whole: bool
) -> tuple[Rows, Floats, NDArray[np.bool_]]:
    """Cross-validation: the rows, their scores, and whether each one's group was unknown.

    With `whole`, each fold also holds out a share of the groups whole.
    """
    folds: list[tuple[Rows, Floats, NDArray[np.bool_]]] = []
    for fold in range(_FOLDS):
        out = whole & (groups % _FOLDS == fold)
        out[order[fold::_FOLDS]] = True
        if out.all():
            continue
        rows, rest = np.flatnonzero(out), np.flatnonzero(~out)
        scores = fit_scorers(Known(points.take(rest), classes[rest]))(points.take(rows))
        folds.append((rows, scores, ~np.isin(groups[rows], groups[rest])))
        if sum(len(rows) for rows, _, _ in folds) >= _ENOUGH_HELD_OUT:
            break
    rows, scores, unknown = map(np.concatenate, zip(*folds, strict=True))
    return rows, scores, unknown


def choose_mix(scores: Floats, novel: NDArray[np.bool_]) -> Floats:
    """The scorers' shares that best tell these novel cases, with equal shares as the prior."""
    sides, sign = np.bincount(novel, minlength=2), np.where(novel, 1, -1)
    # What comes will be stranger than a held-out kind, so even many count only for a few.
    weights = min(sides.min(), _MAX_EVIDENCE) / sides[novel.astype(int)]

    def loss(guess: Floats) -> float:
        shares, (slope, offset) = guess[:-2], guess[-2:]
        logits = slope * scores @ softmax(shares) + offset
        prior = np.square(shares / _MIX_SPREAD).sum() / 2
        return float(weights @ np.logaddexp(0, -sign * logits) + prior)

    start = np.append(np.zeros(scores.shape[1]), [1, 0])
    limits = [(None, None)] * scores.shape[1] + [(0, None), (None, None)]
    return np.asarray(softmax(minimize(loss, start, bounds=limits).x[:-2]))


def clusters(patterns: Sequence[Pattern], titled: Sequence[bool], vectors: Floats) -> list[int]:
    """For each novel pattern, oldest first, the place of the first one that is like it."""
    kinds = _numbered([pattern.kind for pattern in patterns])
    vectors = distinctive(vectors)
    leaders: list[int] = []
    found = []
    for place, vector in enumerate(vectors):
        same_kind = (kinds[leaders] == kinds[place]) & titled[place]
        lead = vectors[leaders] @ vector - np.where(same_kind, _SAME_KIND_COSINE, _ALIKE_COSINE)
        if not leaders or lead.max() < 0:
            leaders.append(place)
            found.append(place)
        else:
            found.append(leaders[int(lead.argmax())])
    return found
