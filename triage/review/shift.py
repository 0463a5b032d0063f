"""One analyst's way through the queues: what is on show, what was skipped, what can be undone."""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from triage.domain.decision import Decision
from triage.domain.errors import InputError
from triage.review.api import Review
from triage.review.claiming import CLAIM_SECONDS
from triage.review.explain import Explanation
from triage.review.labelling import Labelled
from triage.review.queue import QueueItem
from triage.review.searching import Filter


class HasReview(Protocol):
    """What a shift needs of a workspace."""

    @property
    def review(self) -> Review: ...

    def learn(self) -> None: ...


_IDLE_SECONDS = 600


@dataclass(frozen=True)
class Step:
    what: str
    """`label`, `skip` or `parking`."""
    case: Decision
    lane: str | None
    """The queue that it was taken in, or None on the case's own page."""
    take_back: Callable[[], None]
    numbers: list[int] = field(default_factory=list)
    """Of its labels."""


class Shift:
    """A `place` is what a page shows: a lane's queue, or one case by its ref."""

    def __init__(self, workspace: Callable[[], HasReview]) -> None:
        self._workspace, self._holder = workspace, uuid.uuid4().hex
        self._on_show: QueueItem | None = None
        self._wanted: Decision | None = None
        self._skipped: dict[str, set[str]] = defaultdict(set)
        self._steps: list[Step] = []
        self._claimed_at = self._active_at = 0.0

    def current(self, lane: str, only: Filter) -> QueueItem | None:
        """An item stays on show while it waits, fits the filter, and no colleague has taken it."""
        review, skipped = self._workspace().review, self._skipped[lane]
        self._claimed_at = self._active_at = time.monotonic()
        item = review.next(lane, self._holder, skipped, only, prefer=self._wanted)
        if item is None and skipped:
            skipped.clear()
            item = review.next(lane, self._holder, (), only)
        if item is None:
            review.release(self._holder)
        self._on_show = self._wanted = item
        return item

    def keep_claim(self) -> None:
        """Call it now and then. A tab left open does not keep its case from others for long."""
        now = time.monotonic()
        due = now - self._claimed_at > CLAIM_SECONDS / 4 and now - self._active_at < _IDLE_SECONDS
        if due and self._on_show:
            self._claimed_at = now
            self._workspace().review.keep(self._holder, self._on_show)

    def leave(self) -> None:
        """Let others have the item on show."""
        if self._on_show:
            self._advance()
            self._workspace().review.release(self._holder)

    def label(
        self, shown: Explanation, verdict: str, reason: str, analyst: str, also: Sequence[str] = ()
    ) -> Labelled:
        """Label the very revision that was shown, and `also` these other cases."""
        workspace, case = self._workspace(), shown.decision
        saw = max((label.number for label in shown.labels), default=0)
        done = workspace.review.label([case.ref, *also], verdict, reason, analyst=analyst, saw=saw)
        numbers = list(done.numbers)

        def take_back() -> None:
            self._workspace().review.undo(numbers, analyst=analyst)

        lane = self._on_show.lane if self._on_show and self._on_show.ref == case.ref else None
        if numbers:
            self._steps.append(Step("label", case, lane, take_back, numbers))
        if lane:
            self._advance()
        workspace.learn()
        return done

    def skip(self, item: QueueItem) -> None:
        skipped = self._skipped[item.lane or ""]
        skipped.add(item.item)
        self._steps.append(Step("skip", item, item.lane, lambda: skipped.discard(item.item)))
        self._advance()

    def park(self, item: QueueItem, only: Filter, note: str, analyst: str) -> int:
        refs = self._workspace().review.park(item, note, only, analyst=analyst)

        def take_back() -> None:
            self._workspace().review.unpark(refs, analyst=analyst)

        self._steps.append(Step("parking", item, item.lane, take_back))
        self._advance()
        return len(refs)

    def last_step(self, place: str) -> Step | None:
        """Steps taken elsewhere do not count, so that nothing is changed out of sight."""
        return next((s for s in reversed(self._steps) if place in (s.lane, s.case.ref)), None)

    def last_label(self, place: str) -> Step | None:
        step = self.last_step(place)
        return step if step and step.numbers else None

    def add_reason(self, place: str, reason: str, analyst: str) -> Step:
        """To the label just given."""
        if not (step := self.last_label(place)):
            raise InputError("Your last step here was no label, so the reason was not stored.")
        step.numbers.extend(
            self._workspace().review.add_reason(step.numbers, reason, analyst=analyst)
        )
        return step

    def undo(self, place: str) -> Step:
        """Take back the last step. Its case is then preferred to the head of the queue."""
        if not (step := self.last_step(place)):
            raise InputError("There is nothing to undo on this page.")
        step.take_back()
        self._steps = [other for other in self._steps if other is not step]
        if step.lane == place:
            self._wanted = step.case
        return step

    def _advance(self) -> None:
        self._on_show = self._wanted = None
