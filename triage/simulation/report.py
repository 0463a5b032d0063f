"""A replay as one page for a manager, with no script and nothing to fetch."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from memory.pattern import kind_name
from triage.domain.task import Task
from triage.domain.track_record import bound_of
from triage.domain.wording import counted, dollars, inert, percent
from triage.simulation.results import Replayed
lazy from triage.committee.runner import Work
lazy from triage.simulation.onboarding import Onboarded

MINUTES_A_CASE = 10.0
_DETECTIONS = 30


@dataclass
class Tally:
    cases: int = 0
    closed: int = 0
    escalated: int = 0
    reviewed: int = 0
    missed: int = 0
    false_alarms: int = 0


def is_missed(case: Replayed, task: Task) -> bool:
    order = task.verdicts.index
    return bool(case.verdict and case.truth and order(case.verdict) < order(case.truth))


def tally(cases: Sequence[Replayed], task: Task) -> Tally:
    closed = sum(case.verdict == task.dismissal for case in cases)
    reviewed = sum(case.verdict is None for case in cases)
    missed = sum(is_missed(case, task) for case in cases)
    wrong = sum(bool(c.verdict and c.truth and c.verdict != c.truth) for c in cases)
    return Tally(
        len(cases), closed, len(cases) - closed - reviewed, reviewed, missed, wrong - missed
    )


def bound_sentence(cases: Sequence[Replayed], task: Task) -> str:
    """`cases` are those whose labels nobody chose."""
    closed = [case for case in cases if case.verdict == task.dismissal]
    if not closed:
        return "No closed alert was checked at random, so nothing can be promised yet."
    bound = bound_of(sum(case.truth != task.dismissal for case in closed), len(closed))
    return (
        f"With 95% confidence, at most {math.ceil(1000 * bound):,} in every 1,000 alerts that "
        f"Grayzone closes are attacks, as long as your alerts stay like these. That rests on "
        f"{counted(len(closed), 'closed alert')}."
    )


def render_report(
    cases: Sequence[Replayed],
    task: Task,
    checked: Sequence[Replayed],
    minutes: float = MINUTES_A_CASE,
    onboarded: Onboarded | None = None,
    work: Work | None = None,
) -> str:
    """`work` is what the committee did, where the replay itself called it."""

    def by(key: Callable[[Replayed], str]) -> dict[str, Tally]:
        parts = defaultdict(list)
        for case in cases:
            parts[key(case)].append(case)
        return {name: tally(parts[name], task) for name in sorted(parts)}

    # Any detection with a missed attack is listed, however small.
    detections = sorted(
        by(lambda c: kind_name(c.title)[:160]).items(), key=lambda d: (not d[1].missed, -d[1].cases)
    )
    listed = dict(detections[: max(_DETECTIONS, sum(bool(t.missed) for _, t in detections))])
    table = by(lambda c: name if (name := kind_name(c.title)[:160]) in listed else "")
    times = [case.time for case in cases if case.time]
    pages = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda v: inert(v) if type(v) is str else v,
    )
    pages.filters |= {
        "n": "{:,.0f}".format,
        "percent": percent,
        "dollars": dollars,
        "counted": counted,
    }
    return pages.get_template("report.html").render(
        total=tally(cases, task),
        span=(min(times), max(times)) if times else None,
        weeks=by(
            lambda c: f"{c.time - timedelta(days=c.time.weekday()):%F}" if c.time else "No time"
        ),
        detections=listed | ({"All others": table[""]} if "" in table and "" not in listed else {}),
        missed=[case for case in cases if is_missed(case, task)],
        attacks=sum(case.truth not in (None, task.dismissal) for case in cases),
        unknown=sum(case.truth is None and case.verdict == task.dismissal for case in cases),
        bound=bound_sentence(checked, task),
        minutes=minutes,
        onboarded=onboarded,
        work=work,
    )


def onboarding_page(done: Onboarded, task: Task, minutes: float = MINUTES_A_CASE) -> str:
    return render_report(done.replayed, task, done.checked, minutes, done)


def onboarding_figures(done: Onboarded, task: Task) -> dict[str, Any]:
    figures = {
        name: value for name, value in vars(done).items() if name not in ("replayed", "checked")
    }
    missed = [case.id for case in done.replayed if is_missed(case, task)]
    return figures | vars(tally(done.replayed, task)) | {"missed_ids": missed}


def describe_onboarding(done: Onboarded, task: Task) -> list[str]:
    total = tally(done.replayed, task)
    coverage = {
        "complete": "Every case has a label, so the replay counts toward trust.",
        "sample": "The labels are a random sample, so their replay counts toward trust.",
        "partly": f"Only the {done.counted:,} cases of fully labelled days count toward trust.",
        "chosen": "Analysts labelled only what they chose, so the replay earns no trust. "
        f"Answer the {counted(done.audit, 'spot check')} drawn as an audit.",
    }
    return [
        f"Replayed {counted(done.cases, 'case')} with {counted(done.labels, 'label')}: "
        f"{total.closed:,} closed, {total.escalated:,} escalated, {total.reviewed:,} reviewed; "
        f"{counted(total.missed, 'attack')} missed.",
        coverage[done.coverage],
        bound_sentence(done.checked, task),
    ]
