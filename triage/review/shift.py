"""One analyst's way through the queues: what is on show, what was skipped, what can be undone."""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from triage.domain.decision import Decision
from triage.domain.errors import InputError
from triage.review.api import Labelled, Review
from triage.review.claiming import CLAIM_SECONDS
from triage.review.explain import Explanation
from triage.review.queue import QueueItem
from triage.review.searching import Filter


class HasReview(Protocol):
    """What a shift needs of a workspace."""

    @property
    def review(self) -> Review: ...

    def decision(self, id: str) -> Decision: ...

    def learn(self) -> None: ...


_IDLE_SECONDS = 600


@dataclass(frozen=True)
class _Step:
    item: QueueItem | None
    what: str
    take_back: Callable[[], None]


class Shift:
    def __init__(self, workspace: Callable[[], HasReview]) -> None:
        self._workspace, self._holder = workspace, uuid.uuid4().hex
        self._on_show: dict[tuple[str, Filter], QueueItem] = {}
        self._returned_to: QueueItem | None = None
        self._skipped: dict[str, set[str]] = defaultdict(set)
        self._steps: list[_Step] = []
        self._claimed_at = self._active_at = 0.0

    def current(self, lane: str, only: Filter) -> QueueItem | None:
        """An item stays on show while it waits, however the ranks change behind it."""
        workspace, review = self._workspace(), self._workspace().review
        self._active_at = time.monotonic()
        if self._returned_to and self._returned_to.lane == lane:
            self._on_show = {(lane, only): self._returned_to}
            return self._returned_to
        item = self._on_show.get((lane, only))
        if item is None or workspace.decision(item.ref).lane != lane:
            item = review.next(lane, self._holder, self._skipped[lane], only)
            if item is None and self._skipped[lane]:
                self._skipped[lane].clear()
                item = review.next(lane, self._holder, (), only)
            if item is None:
                review.release(self._holder)
            self._on_show, self._claimed_at = {(lane, only): item} if item else {}, time.monotonic()
        return item

    def keep_claim(self) -> None:
        """Call it now and then. A tab left open does not keep its case from others for long."""
        now = time.monotonic()
        if now - self._claimed_at > CLAIM_SECONDS / 4 and now - self._active_at < _IDLE_SECONDS:
            self._claimed_at = now
            for item in self._on_show.values():
                self._workspace().review.keep(self._holder, item)

    def leave(self) -> None:
        """Let others have the item on show."""
        if self._on_show:
            self._advance()
            self._workspace().review.release(self._holder)

    def label(
        self, shown: Explanation, verdict: str, reason: str, analyst: str, also: Sequence[str] = ()
    ) -> Labelled:
        """Label the very revision that was shown, and `also` these other cases."""
        workspace = self._workspace()
        saw = max((label.number for label in shown.labels), default=0)
        refs = list(dict.fromkeys([shown.decision.ref, *also]))
        done = workspace.review.label(refs, verdict, reason, analyst=analyst, saw=saw)

        def take_back() -> None:
            self._workspace().review.undo(done.numbers, analyst=analyst)

        item = next((i for i in self._on_show.values() if i.ref == shown.decision.ref), None)
        if done.numbers:
            self._steps.append(_Step(item, f"the label on {shown.decision.id}", take_back))
        if item:
            self._advance()
        workspace.learn()
        return done

    def skip(self, item: QueueItem) -> None:
        skipped = self._skipped[item.lane or ""]
        skipped.add(item.item)
        self._steps.append(
            _Step(item, f"the skip of {item.id}", lambda: skipped.discard(item.item))
        )
        self._advance()

    def park(self, item: QueueItem, note: str, analyst: str) -> int:
        refs = self._workspace().review.park(item, note, analyst=analyst)

        def take_back() -> None:
            self._workspace().review.unpark(refs, analyst=analyst)

        self._steps.append(_Step(item, f"the parking of {item.id}", take_back))
        self._advance()
        return len(refs)

    @property
    def can_undo(self) -> bool:
        return bool(self._steps)

    def undo(self) -> str:
        """Take back the last step, return to its case, and say what it was."""
        if not self._steps:
            raise InputError("There is nothing to undo.")
        self._steps[-1].take_back()
        step = self._steps.pop()
        self._returned_to, self._claimed_at = step.item, 0
        return step.what

    def _advance(self) -> None:
        self._on_show, self._returned_to = {}, None
