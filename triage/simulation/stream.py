"""Replays cases in time order. Each is decided from the labels of earlier cases only."""

from collections import Counter, deque
from collections.abc import Callable, Mapping
from datetime import timedelta

from triage.cases.items import Incoming
from triage.domain.decision import Decision
from triage.domain.outcome import Code
from triage.domain.progress import Progress
from triage.simulation.results import Replayed
from triage.store import chunks
from triage.workspace import Workspace

ANALYST = "simulated analyst"
_ARRIVALS = 250
Decide = Callable[[list[Incoming]], None]


def replayed(decision: Decision, truth: Mapping[str, str], decided: bool) -> Replayed:
    said = (decision.verdict, decision.decided_by) if decided else (None, None)
    true = truth.get(f"{decision.source}:{decision.id}")
    return Replayed(decision.ref, decision.id, decision.title, decision.time, true, *said)


class Stream:
    """The analyst labels whatever is left undecided, as far as the truth is known."""

    def __init__(self, scratch: Workspace, truth: Mapping[str, str], growth: float = 0) -> None:
        """Labels are given one at a time, or with `growth`, that share of all so far at once."""
        self._scratch, self._truth, self._growth = scratch, truth, growth
        self.cases: dict[str, Replayed] = {}
        self.asked: Counter[str] = Counter()
        self._unlabelled: list[Replayed] = []
        self._reopened: deque[Decision] = deque()

    def play(self, incoming: list[Incoming], decide: Decide, progress: Progress) -> None:
        """A dismissal that a later alert reopens is scored once the time for those has passed."""
        scratch, passed = self._scratch, 0
        window = timedelta(seconds=scratch.config.memory.window)
        for arrivals in chunks(incoming, _ARRIVALS):
            decide(arrivals)
            # An earlier day's allowance may be filled only now.
            for item in scratch.queue("spot-check"):
                if item.ref in self.cases:
                    self._settle(scratch.decision(item.ref))
            stored = passed + len(arrivals)
            while passed < stored:
                for decision in scratch.decisions(after=passed):
                    first = self._reopened[0].time if self._reopened else None
                    if first and decision.time and first + window < decision.time:
                        self._settle(scratch.decision(self._reopened.popleft().ref))
                        break
                    passed = decision.serial
                    if decision.code == Code.LATER_ALERT:
                        self._reopened.append(decision)
                    elif self._settle(decision):
                        break
            progress("Replaying", passed, len(incoming))
        for decision in self._reopened:
            self._settle(scratch.decision(decision.ref))

    def _settle(self, decision: Decision) -> bool:
        """Score it, or have the analyst label it. True if that changed memory."""
        decided = decision.status not in ("pending", "review")
        case = self.cases[decision.ref] = replayed(decision, self._truth, decided)
        if decided or not case.truth:
            return False
        self.asked[decision.code] += 1
        self._unlabelled.append(case)
        if len(self._unlabelled) <= self._growth * self.asked.total():
            return False
        for verdict in self._scratch.config.task.verdicts:
            if refs := [case.ref for case in self._unlabelled if case.truth == verdict]:
                self._scratch.review.label(refs, verdict, analyst=ANALYST)
        self._unlabelled.clear()
        return True
