"""Ways to say how strange a case is beside the labelled ones. Higher is stranger."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax
lazy import faiss
lazy from sklearn.linear_model import LogisticRegression

Floats = NDArray[np.floating[Any]]
_NEIGHBOURS, _REGULARISATION, _PRIOR_CASES = 5, 0.1, 3


@dataclass(frozen=True)
class Points:
    vectors: Floats
    words: Sequence[frozenset[int]]

    def take(self, rows: NDArray[np.intp]) -> Points:
        return Points(self.vectors[rows], [self.words[row] for row in rows])


class Known:
    """The labelled cases in their classes, with what several scorers learn from them."""

    def __init__(self, points: Points, classes: NDArray[np.intp]) -> None:
        self.points = points
        _, self.classes = np.unique(classes, return_inverse=True)
        vectors = points.vectors
        self.means = np.stack([vectors[self.classes == c].mean(0) for c in np.unique(self.classes)])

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

    def rarity(self, words: Iterable[int]) -> float:
        """The summed inverse document frequency of these words."""
        known, unseen = self._rarities, self._rarity_at(0)
        return sum(known.get(word, unseen) for word in words)

    @cached_property
    def _rarities(self) -> dict[int, float]:
        return {word: self._rarity_at(cases) for word, cases in self.frequency.items()}

    def _rarity_at(self, cases: int) -> float:
        return math.log((len(self.classes) + 1) / (cases + 0.5))

    def cosines(self, vectors: Floats) -> Floats:
        return np.asarray(vectors @ self.means.T / np.linalg.norm(self.means, axis=1))


Score = Callable[[Points], Floats]
"""It gives a value for each point, or a row of several."""
Scorer = Callable[[Known], Score]


def classifier(known: Known) -> Score:
    """The highest class's probability, and the energy (Liu et al., 2020)."""
    if len(known.means) == 1:
        return lambda points: np.tile([-1.0, 0.0], (len(points.vectors), 1))
    model = LogisticRegression(alpha=_REGULARISATION, max_iter=1000)
    # Each case twice, or scikit-learn takes many small classes for a regression problem.
    repeat = 1 + (2 * len(known.means) > len(known.classes))
    model.fit(known.points.vectors.repeat(repeat, 0), known.classes.repeat(repeat))

    def score(points: Points) -> Floats:
        logits = model.decision_function(points.vectors)
        if len(known.means) == 2:
            logits = np.outer(logits, [-0.5, 0.5])
        return -np.stack([softmax(logits, axis=1).max(axis=1), logsumexp(logits, axis=1)], axis=1)

    return score


def neighbours(known: Known) -> Score:
    """The cosine of the nearest case, the mean of the nearest few, and the most words shared."""

    def overlap(ours: frozenset[int], theirs: frozenset[int]) -> float:
        return known.rarity(ours & theirs) / max(known.rarity(ours | theirs), 1e-9)

    def score(points: Points) -> Floats:
        count = min(_NEIGHBOURS, len(known.classes))
        cosines, rows = faiss.knn(
            points.vectors, known.points.vectors, count, faiss.METRIC_INNER_PRODUCT
        )
        shared = [
            max(overlap(words, known.points.words[row]) for row in nearest)
            for words, nearest in zip(points.words, rows.tolist(), strict=True)
        ]
        return -np.stack([cosines[:, 0], cosines.mean(axis=1), shared], axis=1)

    return score


def centroid(known: Known) -> Score:
    return lambda points: -known.cosines(points.vectors).max(axis=1)


def radius(known: Known) -> Score:
    """The same, in units of each class's own spread: a tight class tolerates less."""
    classes = known.classes
    own = known.cosines(known.points.vectors)[np.arange(len(classes)), classes]
    sizes = np.bincount(classes)
    # A small class is taken to be like the others.
    usual = (np.bincount(classes, own) + _PRIOR_CASES * own.mean()) / (sizes + _PRIOR_CASES)
    spread = np.sqrt(np.bincount(classes, np.square(own - usual[classes])) / sizes)
    spread += spread.mean() + 1e-3
    return lambda points: ((usual - known.cosines(points.vectors)) / spread).min(axis=1)


def mahalanobis(known: Known) -> Score:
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


def unseen_words(known: Known) -> Score:
    """The share of a case's words, rare ones counting more, that its nearest class never used."""

    def share(words: frozenset[int], usual: set[int]) -> float:
        return known.rarity(words - usual) / max(known.rarity(words), 1e-9)

    def score(points: Points) -> Floats:
        nearest = known.cosines(points.vectors).argmax(axis=1)
        pairs = zip(points.words, nearest, strict=True)
        return np.array([share(words, known.vocabularies[c]) for words, c in pairs])

    return score


_SCORERS: list[Scorer] = [classifier, neighbours, centroid, radius, mahalanobis, unseen_words]


def fit_scorers(known: Known) -> Score:
    """All the scores, a column each."""
    fitted = [scorer(known) for scorer in _SCORERS]
    return lambda points: np.column_stack([score(points) for score in fitted])
