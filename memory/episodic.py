"""Finds the precedents nearest to a case, by meaning (FAISS) and by shared words together."""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass

import faiss
import numpy as np
from numpy.typing import NDArray

from memory.embedding import distinctive
from memory.lexical import LexicalIndex
from memory.pattern import Pattern
from memory.precedents import Precedent

# Two unrelated alerts from one vendor score about 0.3.
NEAR = 0.4
NEAREST = 3
_CANDIDATES = 12


@dataclass(frozen=True)
class Match:
    precedent: Precedent
    similarity: float


class _VerdictIndex:
    def __init__(self, dimensions: int) -> None:
        self.index = faiss.IndexFlatIP(dimensions)
        self.keys: list[str] = []
        self.words = LexicalIndex()


class Episodes:
    """Each verdict has its own index, so a rare attack is never crowded out by dismissals."""

    def __init__(self, record: Callable[[Pattern], list[Precedent]]) -> None:
        """`record` gives a pattern's latest labels, newest first."""
        self._record = record
        self._dense: dict[str, _VerdictIndex] = {}
        self._rows: dict[tuple[str, str], tuple[Pattern, int]] = {}
        # FAISS crashes on a search during an add.
        self._lock = threading.Lock()

    def put(self, precedent: Precedent, vector: NDArray[np.float32]) -> None:
        pattern, verdict, vector = precedent.pattern, precedent.verdict, distinctive(vector)
        with self._lock:
            if verdict is None or (verdict, pattern.key) in self._rows:
                return
            if verdict not in self._dense:
                self._dense[verdict] = _VerdictIndex(len(vector))
            dense = self._dense[verdict]
            self._rows[verdict, pattern.key] = (pattern, len(dense.keys))
            dense.keys.append(pattern.key)
            dense.words.add(pattern)
            dense.index.add(vector[None])

    def nearest(
        self, pattern: Pattern, vector: NDArray[np.float32], exclude: Collection[int] = ()
    ) -> dict[int, float]:
        """The nearest few cases and the nearest with each verdict, with their similarities."""
        vector = distinctive(vector)
        with self._lock:
            sides = [self._side(verdict, pattern, vector, exclude) for verdict in self._dense]
        matches = sorted(
            (match for side in sides for match in side),
            key=lambda match: (-match.similarity, -match.precedent.order),
        )
        verdicts = [match.precedent.verdict for match in matches]
        return {
            match.precedent.case: match.similarity
            for place, match in enumerate(matches)
            if place < NEAREST or verdicts.index(match.precedent.verdict) == place
        }

    def _side(
        self, verdict: str, pattern: Pattern, vector: NDArray[np.float32], exclude: Collection[int]
    ) -> list[Match]:
        dense = self._dense[verdict]
        _, rows = dense.index.search(vector[None], _CANDIDATES)
        lexical = dense.words.nearest(pattern, _CANDIDATES, 0)
        keys = {dense.keys[row] for row in rows[0] if row >= 0} | {near.key for near, _ in lexical}
        words = pattern.words
        matches = []
        for key in keys:
            candidate, row = self._rows[verdict, key]
            meaning = float(dense.index.reconstruct(row) @ vector)
            similarity = round((meaning + _cosine(words, candidate.words)) / 2, 4)
            for label in self._record(candidate):
                if similarity >= NEAR and label.verdict == verdict and label.case not in exclude:
                    matches.append(Match(label, similarity))
                    break
        return matches


def _cosine(first: NDArray[np.int64], second: NDArray[np.int64]) -> float:
    shared = len(np.intersect1d(first, second, assume_unique=True))
    return float(shared / np.sqrt(max(len(first) * len(second), 1)))
