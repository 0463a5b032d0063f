"""The protocols. They act only through `Workspace`, which learns a truth only as a label."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

from triage.cases.reading import Incoming
from triage.cases.records import Input, Rejection, name_of, read_records
from triage.committee.runner import Work
from triage.domain.errors import InputError
from triage.domain.fields import ID_NAMES, text_of
from triage.domain.outcome import Code
from triage.pipeline.failures import raise_if_stopped
from triage.review.queue import QueueItem
from triage.review.run_result import RunResult
from triage.simulation.baselines import StreamCurve, repeat_baselines, review_baselines
from triage.simulation.history import name_in_history, read_history
from triage.simulation.results import OURS, Point, Simulation, score
from triage.simulation.stream import ANALYST, Decide, Stream, replayed
from triage.workspace import Workspace

LABELS_AT_ONCE = 4


def simulate(
    home: Workspace,
    cases: Input,
    truth: Input | None = None,
    *,
    budget: int | None = None,
    votes: Input | None = None,
    live: bool = False,
    embedded: bool = False,
    worked_queue: bool = False,
) -> Simulation:
    """Spend a `budget` of labels on the queue, or work it until it is empty, or replay a stream.

    Without a `truth`, the cases' own dispositions are that.
    """
    live = live or embedded
    if votes is not None and live:
        raise InputError("Give either --votes or --live.")
    if (budget is not None or worked_queue) and votes is None and not live:
        raise InputError("A queue needs votes: recorded ones (--votes FILE), or new ones (--live).")
    history = read_history(home.config, [cases], truth)
    queued = budget is not None or worked_queue
    incoming = history.in_file if queued else history.cases
    if truth is None:
        incoming = [item for item in incoming if name_in_history(item) in history.truth]
    if unknown := [i.case.id for i in incoming if name_in_history(i) not in history.truth]:
        raise InputError(f"{name_of(truth or cases)}: no verdict for the case {unknown[0]!r}")
    answers = {item.case.id: history.truth[name_in_history(item)] for item in incoming}
    recorded = votes_by_case(votes) if votes is not None else {}
    if votes is not None and not any(item.case.id in recorded for item in incoming):
        raise InputError(f"{name_of(votes)}: no vote names one of these cases")
    work = Work()
    with TemporaryDirectory() as folder, closing(Workspace(folder, trial_of=home)) as scratch:

        def decide(arrivals: list[Incoming]) -> None:
            scratch.store(arrivals)
            if live:
                check_run(run := scratch.run(embedded=embedded))
                work.calls += run.work.calls
                work.spend(run.work.cost)
            elif theirs := [vote for item in arrivals for vote in recorded.get(item.case.id, ())]:
                check_run(scratch.run(votes=theirs))
            elif recorded:
                scratch.learn()
            else:
                scratch.recall()

        if not queued:
            (stream := Stream(scratch, history.truth)).play(
                incoming, decide, home.pipeline.progress
            )
            return replace(_of_stream(scratch, stream, answers), work=work)
        scratch.pipeline.progress = home.pipeline.progress
        result = _queue(scratch, decide, incoming, answers, budget)
        outcomes = [
            replayed(d, history.truth, d.decided_by not in (None, "analyst"))
            for d in scratch.decisions()
        ]
        return replace(result, replayed=outcomes, work=work)


def votes_by_case(votes: Input) -> dict[str, list[dict[str, Any]]]:
    found = defaultdict(list)
    for record in read_records(votes):
        if isinstance(record, Rejection):
            raise InputError(str(record))
        found[text_of(record.values, *ID_NAMES)].append(record.values)
    return found


def check_run(result: RunResult) -> None:
    raise_if_stopped(result.work)
    for rejection in result.recorded.rejections if result.recorded else ():
        raise InputError(f"In the votes: {rejection.cause}")


def _queue(
    scratch: Workspace,
    decide: Decide,
    incoming: list[Incoming],
    truth: Mapping[str, str],
    budget: int | None,
) -> Simulation:
    """With no `budget`, the review queue and then the novel lane are worked until both are empty.

    An attack then counts as missed only while it is dismissed, and waits for no more than a check.
    """
    verdicts = scratch.config.task.verdicts

    def measure(labels: int) -> Point:
        found = scratch.decisions()
        scored = ((d.id, d.verdict) for d in found if budget is not None or d.decided_by)
        return score(labels, scored, truth, verdicts)

    def next_items(spent: int) -> list[QueueItem]:
        if budget is not None:
            return scratch.queue(limit=min(LABELS_AT_ONCE, budget - spent))
        return scratch.queue(limit=LABELS_AT_ONCE) or scratch.queue("novel", LABELS_AT_ONCE)

    decide(incoming)
    queue_before = scratch.totals().queue_items
    curve, spent = [measure(0)], 0
    while items := next_items(spent):
        for item in items:
            scratch.label(item.ref, truth[item.id], analyst=ANALYST, learn=False)
        decide([])
        curve.append(measure(spent := spent + len(items)))
        scratch.pipeline.progress("Labelling", spent, budget)
    totals, last = scratch.totals(), curve[-1]
    details = {"queue_before": queue_before, "queue_after": totals.queue_items}
    if budget is None:
        details |= {
            "dismissed_at_start": int(curve[0].missed),
            "dismissed_at_worst": int(max(point.missed for point in curve)),
            "false_alarms": int(last.errors - last.missed),
        }
        return _result("worked queue", totals.cases, {OURS: curve}, details)
    baselines = review_baselines(scratch.database, truth, verdicts, [p.labels for p in curve])
    return _result("budget", totals.cases, {OURS: curve, **baselines}, details)


def _of_stream(scratch: Workspace, stream: Stream, truth: Mapping[str, str]) -> Simulation:
    verdicts, asked = scratch.config.task.verdicts, stream.asked
    curve = StreamCurve(truth, verdicts)
    for case in stream.cases.values():
        if case.verdict:
            curve.decided(case.id, case.verdict)
        else:
            curve.asked()
    totals = scratch.totals()
    details = {
        "spot_checks": asked[Code.SPOT_CHECK],
        "one_vote": asked[Code.NEEDS_ONE_VOTE],
        "reopened": totals.by_status["pending"] + totals.by_status["review"],
    }
    curves = {OURS: curve.points, **repeat_baselines(scratch.database, truth, verdicts)}
    result = _result("stream", totals.cases, {n: _corners(c) for n, c in curves.items()}, details)
    return replace(result, replayed=list(stream.cases.values()))


def _corners(points: list[Point]) -> list[Point]:
    """Without the points inside level stretches, which add nothing to a plot."""
    inner = zip(points, points[1:], points[2:], strict=False)
    return [
        points[0],
        *(point for before, point, after in inner if before.errors != after.errors),
        points[-1],
    ]


def _result(
    protocol: str, cases: int, curves: dict[str, list[Point]], details: dict[str, int]
) -> Simulation:
    last = curves[OURS][-1]
    return Simulation(
        protocol, cases, last.labels, int(last.errors), int(last.missed), curves, details
    )
