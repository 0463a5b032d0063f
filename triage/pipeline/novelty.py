"""Flags the patterns that are unlike all labelled ones. A recurrence is never novel."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sqlalchemy import Connection, func, select
from threadpoolctl import threadpool_limits

from memory.novelty import Detector, LabelledPattern, clusters, is_enough
from memory.pattern import Pattern, fields_with
from memory.scorers import Points
from triage.domain.case import Case
from triage.domain.fields import storable
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.precedents import PATTERN_COLUMNS, load_patterns, pattern_from
from triage.pipeline.recall import recalled_from
from triage.pipeline.retrieval import Vector
from triage.store import Row, among, chunks, load_state, rows_of, upsert
from triage.store.cases import load_cases
from triage.store.changes import record_change
from triage.store.labels import newest_label
from triage.store.tables import (
    IS_PRECEDENT,
    LABEL_STANDS,
    decisions,
    labels,
    novelties,
    patterns,
    recalls,
)

_MAX_HISTORY = 20_000
# With many labels a fit takes long and one more changes little, so a server keeps the last a while.
_REFIT_AFTER = 0.02
_fitted: WeakKeyDictionary[Pipeline, tuple[int, Detector]] = WeakKeyDictionary()
_USUAL = {"novel": False, "cluster": None, "strange": None}


def _history(connection: Connection) -> list[LabelledPattern]:
    newest = func.max(decisions.c.label_pk)
    found = (
        select(
            decisions.c.pattern, decisions.c.precedent.label("verdict"), func.count().label("cases")
        )
        .where(IS_PRECEDENT)
        .group_by(decisions.c.pattern, decisions.c.precedent)
        .order_by(newest.desc())
        .limit(_MAX_HISTORY)
        .subquery()
    )
    query = select(*PATTERN_COLUMNS, found).join(found, found.c.pattern == patterns.c.key)
    rows = connection.execute(query.order_by(patterns.c.key, found.c.verdict))
    return [LabelledPattern(pattern_from(row), row.verdict, row.cases) for row in rows]


def points_of(found: Sequence[Pattern], vectors: Vector) -> Points:
    return Points(vectors, [pattern.plain_words for pattern in found])


def fit_detector(pipeline: Pipeline) -> Detector | None:
    settings, retrieval, progress = pipeline.config.memory, pipeline.retrieval, pipeline.progress
    with pipeline.database.reading() as connection:
        newest = load_state(connection).label_changes
        fitted_at, detector = _fitted.get(pipeline, (0, None))
        if detector and abs(newest - fitted_at) < _REFIT_AFTER * fitted_at - 10:
            return detector
        history = _history(connection)
    if not is_enough(history, settings.novelty_rate):
        return None
    found = [item.pattern for item in history]
    vectors = retrieval.vectors([pattern.key for pattern in found], progress)
    # On its many small matrices, threads mostly wait for each other.
    with threadpool_limits(1):
        detector = Detector(history, points_of(found, vectors), settings.novelty_rate)
    if not pipeline.database.rehearsing:
        _fitted[pipeline] = (newest, detector)
    return detector


def strange_of(detector: Detector, case: Case, pattern: Pattern, vector: Vector) -> list[str]:
    words = detector.strange_words(vector, pattern.plain_words)
    return [storable(line) for line in fields_with(words, case.title, case.fields)]


def publish_novelty(pipeline: Pipeline, was_ready: bool) -> bool:
    """Score each voted pattern once, and a novel one again, until labels have made it familiar.

    Returns whether there are enough labels to tell.
    """
    with pipeline.database.reading() as connection:
        newest, rows = newest_label(connection), _due(connection, was_ready)
    if not rows:
        return was_ready
    detector = fit_detector(pipeline)
    scores: dict[str, dict[str, Any]] = {row.pattern: _USUAL for row in rows}
    scores |= _novel(pipeline, detector, rows) if detector else {}
    changed = [row for row in rows if detector or row.novel is not False]
    for chunk in chunks(changed, 5 * pipeline.batch):
        with pipeline.giving_way() as connection:
            new = [{"pattern": r.pattern, "label_pk": newest, **scores[r.pattern]} for r in chunk]
            upsert(connection, novelties, new, ["label_pk", *_USUAL])
            # A trusted dismissal waits for its first score before it is settled.
            trusted = load_state(connection).trusted
            moved = [
                row.pattern
                for row in chunk
                if row.cluster != scores[row.pattern]["cluster"] or (trusted and row.novel is None)
            ]
            record_change(connection, "novelties", moved)
    return detector is not None


def _due(connection: Connection, was_ready: bool) -> list[Row]:
    """Oldest first. A score falls with the newest label that it was based on."""
    scored_at = select(novelties.c.label_pk).distinct().correlate(None)
    fallen = connection.scalars(
        select(labels.c.pk).where(labels.c.pk.in_(scored_at), ~LABEL_STANDS)
    ).all()
    due = novelties.c.novel.is_distinct_from(False) | among(novelties.c.label_pk, fallen)
    facts = (decisions.c.pattern, *novelties.c["novel", "cluster"], recalls.c.recalled)
    first = func.min(decisions.c.case_pk).label("case_pk")
    query = (
        select(*facts, first)
        .join_from(decisions, recalls, recalls.c.pattern == decisions.c.pattern)
        .outerjoin(novelties, novelties.c.pattern == decisions.c.pattern)
        .where(decisions.c.voted, *[due] * was_ready)
    )
    rows = rows_of(connection, query.group_by(*facts).order_by(first))
    return [row for row in rows if not recalled_from(row.recalled).is_known]


def _novel(pipeline: Pipeline, detector: Detector, rows: list[Row]) -> dict[str, dict[str, Any]]:
    novel = []
    for chunk in chunks(rows, 4000):
        keys = [row.pattern for row in chunk]
        vectors = pipeline.retrieval.vectors(keys, pipeline.progress)
        with pipeline.database.reading() as connection:
            stored = load_patterns(connection, keys)
        scores = detector.score(points_of([stored[key] for key in keys], vectors))
        novel += [
            (chunk[n], stored[keys[n]], vectors[n])
            for n in np.flatnonzero(scores > detector.threshold)
        ]
    if not novel:
        return {}
    with pipeline.database.reading() as connection:
        cases = load_cases(connection, [row.case_pk for row, _, _ in novel])
    found, titled = (
        [pattern for _, pattern, _ in novel],
        [bool(cases[r.case_pk].title) for r, _, _ in novel],
    )
    leaders = clusters(found, titled, np.stack([vector for _, _, vector in novel]))
    return {
        pattern.key: {
            "novel": True,
            "cluster": found[leader].key,
            "strange": strange_of(detector, cases[row.case_pk], pattern, vector),
        }
        for (row, pattern, vector), leader in zip(novel, leaders, strict=True)
    }
