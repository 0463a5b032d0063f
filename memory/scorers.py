"""Ways to say how strange a case is beside the labelled ones. Higher is stranger."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax
lazy from sklearn.linear_model import LogisticRegression

Floats = NDArray[np.floating[Any]]
NEIGHBOURS = 5
_REGULARISATION, _PRIOR_CASES = 10.0, 3


@dataclass(frozen=True)
class Points:
    vectors: Floats
    words: Sequence[frozenset[int]]
    neighbours: Floats
    """The cosines of the nearest labelled cases, from episodic memory's own index."""

    def take(self, rows: NDArray[np.intp]) -> Points:
        return Points(self.vectors[rows], [self.words[row] for row in rows], self.neighbours[rows])


class Known:
    """The labelled cases in their classes, with what several scorers learn from them."""

    def __init__(self, points: Points, classes: NDArray[np.intp]) -> None:
        self.points = points
        _, self.classes = np.unique(classes, return_inverse=True)
        vectors = points.vectors
        self.means = np.stack([vectors[self.classes == c].mean(0) for c in np.unique(self.classes)])

    @cached_property
    def logits(self) -> Callable[[Floats], Floats]:

        if len(self.means) == 1:
            return lambda vectors: np.zeros((len(vectors), 1))
        model = LogisticRegression(C=_REGULARISATION, max_iter=1000)
        # Each case twice, or scikit-learn takes many small classes for a regression problem.
        repeat = 1 + (2 * len(self.means) > len(self.classes))
        model.fit(self.points.vectors.repeat(repeat, 0), self.classes.repeat(repeat))
        if len(self.means) == 2:
            return lambda vectors: np.outer(model.decision_function(vectors), [-0.5, 0.5])
        return lambda vectors: np.asarray(model.decision_function(vectors))

    @cached_property
    def vocabularies(self) -> list[set[int]]:
        found: list[set[int]] = [set() for _ in self.means]
        for words, number in zip(self.points.words, self.classes, strict=True):
            found[number] |= words
        return found

    @cached_property
    def frequency(self) -> dict[int, int]:
        """In how many cases each word is."""
        everything = np.fromiter((w for words in self.points.words for w in words), np.int64)
        words, counts = np.unique(everything, return_counts=True)
        return dict(zip(words.tolist(), counts.tolist(), strict=True))

    def cosines(self, vectors: Floats) -> Floats:
        return np.asarray(vectors @ self.means.T / np.linalg.norm(self.means, axis=1))


Score = Callable[[Points], Floats]
Scorer = Callable[[Known], Score]


def _softmax(known: Known) -> Score:
    return lambda points: -softmax(known.logits(points.vectors), axis=1).max(axis=1)


def _energy(known: Known) -> Score:
    return lambda points: -logsumexp(known.logits(points.vectors), axis=1)


def _neighbours(_: Known) -> Score:
    return lambda points: -points.neighbours.mean(axis=1)


def _centroid(known: Known) -> Score:
    return lambda points: -known.cosines(points.vectors).max(axis=1)


def _radius(known: Known) -> Score:
    """The same, in units of each class's own spread: a tight class tolerates less."""
    classes = known.classes
    own = known.cosines(known.points.vectors)[np.arange(len(classes)), classes]
    sizes = np.bincount(classes)
    # A small class is taken to be like the others.
    usual = (np.bincount(classes, own) + _PRIOR_CASES * own.mean()) / (sizes + _PRIOR_CASES)
    spread = np.sqrt(np.bincount(classes, np.square(own - usual[classes])) / sizes)
    spread += spread.mean() + 1e-3
    return lambda points: ((usual - known.cosines(points.vectors)) / spread).min(axis=1)


def _mahalanobis(known: Known) -> Score:
    """The distance to the nearest class, less that to all cases, which any topic would share."""
    vectors = known.points.vectors
    centre = vectors.mean(axis=0)
    within, overall = _whitening(vectors - known.means[known.classes]), _whitening(vectors - centre)
    means = known.means @ within

    def score(points: Points) -> Floats:
        white = points.vectors @ within
        nearest = (np.square(means).sum(1) - 2 * white @ means.T).min(1) + np.square(white).sum(1)
        return np.asarray(nearest - np.square((points.vectors - centre) @ overall).sum(1))

    return score


def _whitening(residuals: Floats) -> Floats:
    covariance = residuals.T.astype(float) @ residuals / len(residuals)
    # Shrunk halfway to a sphere: there are too few cases for so many dimensions.
    covariance += max(np.trace(covariance), 1e-3) / len(covariance) * np.eye(len(covariance))
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)).T, dtype=np.float32)


def _words(known: Known) -> Score:
    """The share of a case's words, rare ones counting more, that its nearest class never used."""
    size = len(known.classes) + 1

    def share(words: frozenset[int], usual: set[int]) -> float:
        weights = np.log(size / np.array([0.5 + known.frequency.get(word, 0) for word in words]))
        return float(weights @ [word not in usual for word in words] / max(weights.sum(), 1e-9))

    def score(points: Points) -> Floats:
        nearest = known.cosines(points.vectors).argmax(axis=1)
        pairs = zip(points.words, nearest, strict=True)
        return np.array([share(words, known.vocabularies[c]) for words, c in pairs])

    return score


SCORERS: dict[str, Scorer] = {
    "softmax": _softmax,
    "energy": _energy,
    "neighbours": _neighbours,
    "centroid": _centroid,
    "radius": _radius,
    "mahalanobis": _mahalanobis,
    "words": _words,
}
# Softmax is also low between two familiar classes, so it has a smaller say.
ENSEMBLE = dict.fromkeys(SCORERS, 1.0) | {"softmax": 0.1}
