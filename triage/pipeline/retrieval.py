"""Episodic memory over the store: embeds each text once, and finds a case's precedents."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from memory.embedding import embed
from memory.pattern import Pattern
from memory.precedents import Precedent
from triage.domain.case import Case
from triage.domain.config import Config
from triage.domain.errors import TriageError
from triage.domain.progress import Progress, silent
from triage.pipeline.precedents import PrecedentCache, load_patterns
from triage.store import Database, Row, among, chunks, rows_of, update_each
from triage.store.labels import newest_label
from triage.store.tables import gists, patterns
lazy from memory.episodic import Episodes

Vector = NDArray[np.float32]
Nearest = dict[int, float]
"""Labelled cases, nearest first, each with its similarity."""
_BATCH = 256


class Retrieval:
    def __init__(self, database: Database, cache: PrecedentCache, config: Config) -> None:
        self._database, self._cache = database, cache
        self._model, self._dismissal = config.memory.embedding_model, config.task.dismissal
        self._episodes: Episodes | None = None
        self._indexed_from: list[Precedent] = []
        self._indexed = 0
        # What a preview embeds is rolled back, and the real change will want it again.
        self._unstored: dict[str, bytes] = {}

    def embed(self, texts: list[str]) -> Vector:
        try:
            return embed(self._model, texts)
        except (OSError, ValueError) as error:
            raise TriageError(
                f"The embedding model {self._model} could not be loaded. Check the network, or set "
                f"memory.embedding_model in triage.toml to a local folder. ({error})"
            ) from None

    def _gists(self, keys: Collection[str], missing: bool) -> Iterator[Row]:
        query = select(patterns.c.key, gists.c.key, gists.c.text if missing else gists.c.vector)
        query = query.join_from(patterns, gists, gists.c.key == patterns.c.gist_key)
        query = query.where(gists.c.vector.is_(None) if missing else gists.c.vector.is_not(None))
        with self._database.reading() as connection:
            yield from rows_of(connection, query.where(among(patterns.c.key, keys)))

    def embed_missing(
        self, keys: Collection[str], progress: Progress = silent, store: bool = True
    ) -> None:
        """Make a vector for each of these patterns that lacks one."""
        texts = {key: text for _, key, text in self._gists(keys, missing=True)}
        done = 0
        for batch in chunks(sorted(texts, key=lambda key: (len(texts[key]), key)), _BATCH):
            progress("Embedding", done, len(texts))
            found = {key: self._unstored.pop(key) for key in batch if key in self._unstored}
            if new := [key for key in batch if key not in found]:
                vectors = self.embed([texts[key] for key in new]).astype("<f4")
                found |= {key: vector.tobytes() for key, vector in zip(new, vectors, strict=True)}
            if self._database.rehearsing or not store:
                self._unstored |= found
            if store:
                with self._database.writing() as connection:
                    update_each(connection, gists, {key: {"vector": v} for key, v in found.items()})
            progress("Embedding", done := done + len(batch), len(texts))

    def stored_vectors(self, keys: Collection[str]) -> dict[str, Vector]:
        rows = self._gists(keys, missing=False)
        return {key: np.frombuffer(vector, dtype="<f4") for key, _, vector in rows}

    def vectors(self, keys: Sequence[str], progress: Progress = silent) -> Vector:
        found = self.stored_vectors(set(keys))
        if missing := set(keys) - found.keys():
            self.embed_missing(missing, progress)
            found |= self.stored_vectors(missing)
        return np.stack([found[key] for key in keys])

    def has_labels(self) -> bool:
        with self._database.reading() as connection:
            return newest_label(connection) > 0

    def nearest(self, pattern: Pattern, vector: Vector, exclude: Collection[int]) -> Nearest:
        return self._up_to_date().nearest(pattern, vector, exclude)

    def nearest_to_cases(
        self, cases: Sequence[Case], own: Sequence[Collection[int]]
    ) -> list[Nearest]:
        """For cases that need not be stored, each without its `own` labelled revisions."""
        if not cases or not self.has_labels():
            return [{} for _ in cases]
        vectors = self.embed([case.gist for case in cases])
        return list(map(self.nearest, (case.pattern for case in cases), vectors, own, strict=True))

    def nearest_to_stored(
        self, key: str, exclude: Collection[int], wait: bool = True
    ) -> Nearest | None:
        """Without `wait`, it waits for no model, and gives None if the case has no vector yet."""
        if not self.has_labels():
            return {}
        vector = self.vectors([key])[0] if wait else self.stored_vectors([key]).get(key)
        if vector is None:
            return None
        with self._database.reading() as connection:
            pattern = load_patterns(connection, [key])[key]
        return self._up_to_date(wait).nearest(pattern, vector, exclude)

    def _up_to_date(self, embed: bool = True) -> Episodes:
        while True:
            with self._cache.lock:
                with self._database.reading() as connection:
                    self._cache.update(connection, self._dismissal)
                    known = self._cache.need_all(connection)
                if self._episodes is None or known is not self._indexed_from:
                    self._episodes = Episodes(self._cache.records())
                    self._indexed_from, self._indexed = known, 0
                episodes, new = self._episodes, known[self._indexed :]
                vectors = self.stored_vectors({label.pattern.key for label in new}) if new else {}
                for label in new:
                    if label.pattern.key not in vectors:
                        break
                    episodes.put(label, vectors[label.pattern.key])
                    self._indexed += 1
            missing = {label.pattern.key for label in new} - vectors.keys()
            if not missing or not embed:
                return episodes
            self.embed_missing(missing)
