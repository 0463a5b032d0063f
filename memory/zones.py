"""Clusters of cases, each named by what sets it apart."""

import math
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from memory.terms import incidence

_DIMENSIONS, _MOST_CLUSTERS, _TERMS_IN_A_NAME = 48, 16, 3


@dataclass(frozen=True)
class Cluster:
    rows: list[int]
    terms: list[str]
    x: float
    y: float
    """Its place on a map, where near clusters are alike."""


def cluster(term_sets: Sequence[Collection[str]], count: int | None = None) -> list[Cluster]:
    # Twins count once, or a flood would take several clusters for itself.
    places: dict[frozenset[str], int] = {}
    place_of = np.array([places.setdefault(frozenset(t), len(places)) for t in term_sets])
    matrix, names = incidence([terms or {""} for terms in places])
    count = min(count or min(math.ceil(math.sqrt(len(places) / 2)), _MOST_CLUSTERS), len(places))
    points = TfidfTransformer().fit_transform(matrix)
    if min(points.shape) > _DIMENSIONS:
        points = TruncatedSVD(_DIMENSIONS, random_state=0).fit_transform(points)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = KMeans(count, n_init=4, random_state=0).fit(normalize(points))
    centred = model.cluster_centers_ - model.cluster_centers_.mean(axis=0)
    axes, lengths, _ = np.linalg.svd(centred, full_matrices=False)
    spots = np.pad(axes * lengths, ((0, 0), (0, 2)))
    return [
        Cluster(
            np.flatnonzero(model.labels_[place_of] == number).tolist(),
            _contrast(matrix, names, model.labels_ == number),
            float(spots[number, 0]),
            float(spots[number, 1]),
        )
        for number in np.unique(model.labels_)
    ]


def _contrast(matrix: Any, names: list[str], inside: Any) -> list[str]:
    """The terms that are frequent inside, less their frequency outside. Titles win a near tie."""
    within, without = (matrix.T @ side / max(side.sum(), 1) for side in (inside, ~inside))
    is_title = np.array([name.startswith("title = ") for name in names])
    order = np.argsort(-(within - without) * (1 + is_title), kind="stable")
    return [
        names[column] for column in order[:_TERMS_IN_A_NAME] if within[column] > without[column]
    ]
