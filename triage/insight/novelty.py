"""Scores cases against the labelled ones, and stores nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from memory.novelty import MIN_PATTERNS, clusters, labels_needed
from memory.pattern import Pattern
from triage.domain.case import Case
from triage.pipeline.novelty import fit_detector, points_of, strange_of
from triage.pipeline.pipeline import Pipeline
from triage.store import chunks


@dataclass(frozen=True)
class Scored:
    id: str
    score: float
    """Higher is stranger."""
    novel: bool
    title: str
    strange: Sequence[str] = ()
    """The fields and words that make it novel."""
    group: str | None = None
    """The id of the first novel case that is like it."""


@dataclass(frozen=True)
class Novelty:
    cases: list[Scored]
    threshold: float | None
    note: str | None = None
    """Why nothing is flagged, if there is too little history."""


def score_cases(pipeline: Pipeline, cases: Sequence[Case]) -> Novelty:
    retrieval, progress = pipeline.retrieval, pipeline.progress
    if (detector := fit_detector(pipeline)) is None:
        needed = labels_needed(pipeline.config.memory.novelty_rate)
        note = (
            f"There is too little history, so nothing is flagged. Novelty needs {needed} labelled "
            f"cases, of which {MIN_PATTERNS} differ in more than noise."
        )
        return Novelty([Scored(case.id, 0.0, False, case.title) for case in cases], None, note)
    scored: list[Scored] = []
    novel = []
    for chunk in chunks(cases, 512):
        found = [case.pattern for case in chunk]
        vectors = retrieval.embed([case.gist for case in chunk])
        scores = detector.score(points_of(found, vectors)).tolist()
        for case, pattern, vector, score in zip(chunk, found, vectors, scores, strict=True):
            if score > detector.threshold and not _is_familiar(pipeline, pattern):
                novel.append((len(scored), pattern, vector))
                strange = strange_of(detector, case, pattern, vector)
                scored.append(Scored(case.id, score, True, case.title, strange))
            else:
                scored.append(Scored(case.id, min(score, detector.threshold), False, case.title))
        progress("Scoring", len(scored), len(cases))
    if novel:
        places, alike, points = zip(*novel, strict=True)
        titled = [bool(scored[place].title) for place in places]
        for place, leader in zip(places, clusters(alike, titled, np.stack(points)), strict=True):
            scored[place] = replace(scored[place], group=scored[places[leader]].id)
    return Novelty(scored, detector.threshold)


def _is_familiar(pipeline: Pipeline, pattern: Pattern) -> bool:
    with pipeline.precedents.lock, pipeline.database.reading() as connection:
        found = pipeline.precedents.recall_all(
            connection, pipeline.config.task.dismissal, [pattern]
        )
    return found[pattern.key].is_known
