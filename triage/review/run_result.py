"""What a run did, and how the workspace stands after it."""

from dataclasses import dataclass

from triage.committee.runner import Work
from triage.pipeline.recorded_votes import Recorded
from triage.review.queue import Totals


@dataclass(frozen=True)
class RunResult:
    work: Work
    recorded: Recorded | None
    totals: Totals
