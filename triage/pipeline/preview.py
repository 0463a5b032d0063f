"""The one way to ask what a change would do."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import select

from triage.domain.decision import Move
from triage.pipeline.decide import Moved, watching
from triage.pipeline.learn import learn
from triage.pipeline.pipeline import Pipeline
from triage.store.decisions import load_decisions
from triage.store.tables import decisions


@dataclass(frozen=True)
class Preview[T]:
    result: T
    moves: list[Move]


def preview[T](pipeline: Pipeline, change: Callable[[], T], teaches: bool = True) -> Preview[T]:
    """Make the real change, learn from it, and roll it all back."""
    if teaches:
        # Embedding is slow, and the rehearsal holds the write lock.
        with pipeline.database.reading() as connection:
            voted = set(connection.scalars(select(decisions.c.pattern).where(decisions.c.voted)))
        pipeline.retrieval.embed_missing(voted, pipeline.progress, store=False)
    with pipeline.rehearsal():
        learn(pipeline)
        with watching() as moved:
            result = change()
            learn(pipeline)
        return Preview(result, name_moves(pipeline, moved))


def name_moves(pipeline: Pipeline, moved: Moved) -> list[Move]:
    """Attacks come first: those that leave Escalations, then others that are dismissed."""
    with pipeline.database.reading() as connection:
        found = load_decisions(connection, list(moved))
    dismissal = pipeline.config.task.dismissal
    moves = (
        Move(case.id, case.ref, case.title, *(side.blinded(dismissal) for side in moved[pk]))
        for pk, case in sorted(found.items())
    )
    return sorted(
        moves, key=lambda m: (not m.leaves_escalations, not m.dismisses_attack(dismissal))
    )
