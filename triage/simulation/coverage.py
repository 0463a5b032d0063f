"""Which part of a history can earn trust: that in which nobody chose what to label."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from triage.simulation.results import Replayed

# The few cases of such a day that have no label count as errors.
_COMPLETE = 0.99
# A quiet day can be complete by chance, just because its one case was worth a look.
_LEAST_CASES = 50


def complete_periods(cases: Sequence[Replayed]) -> set[str]:
    """The refs of the cases in runs of days on which every case has a label."""
    if sum(case.truth is not None for case in cases) >= _COMPLETE * len(cases):
        return {case.ref for case in cases}
    days = defaultdict(list)
    for case in cases:
        days[f"{case.time:%F}" if case.time else ""].append(case)

    def is_complete(day: str) -> bool:
        return sum(case.truth is not None for case in days[day]) >= _COMPLETE * len(days[day])

    runs = (
        [case.ref for day in run for case in days[day]]
        for complete, run in groupby(sorted(days), is_complete)
        if complete
    )
    return {ref for run in runs if len(run) >= _LEAST_CASES for ref in run}
