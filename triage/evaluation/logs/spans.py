"""Joins spans into runs, for OpenTelemetry and Langfuse alike. A run is one trace."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from memory.digest import digest
from triage.committee.messages import decoded, first_of, role_of, said_by, steps_in
from triage.committee.traces import as_text, told_in
from triage.domain.fields import find_key
from triage.domain.steps import Step
from triage.evaluation.logs.runs import LoggedRun, name_in, total, value_at, whole_answer
from triage.evaluation.spool import Spool

_SPENT = ("input_tokens", "output_tokens", "cost")
_FINISH_REASON = "gen_ai.response.finish_reasons.0"
_CASE_NAMES = ("caseid", "alertid", "taskid", "sampleid", "datasetitemid", "experimentitemid")


@dataclass(frozen=True)
class Span:
    place: str
    trace: str
    sort: Literal["trace", "agent", "model", "tool", "other", "score", "unrelated"]
    """An `other` span is a step if it has no children. An `unrelated` one only names things."""
    name: str = ""
    id: str | None = None
    parent: str | None = None
    start: float | None = None
    end: float | None = None
    input: Any = None
    output: Any = None
    error: str | None = None
    model: str = ""
    spending: dict[str, float | None] = field(default_factory=dict)
    fields: dict[str, Any] = field(default_factory=dict)
    """Its attributes or metadata."""


def seconds_of(moment: Any) -> float | None:
    """From ISO 8601, or from nanoseconds since 1970."""
    with suppress(ValueError, OverflowError):
        text = str(moment)
        return int(text) / 1e9 if text.isdecimal() else datetime.fromisoformat(text).timestamp()
    return None


class Traces:
    """A trace's spans may be anywhere in the files, so they wait on disk until all are read."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._places: dict[str, list[int]] = defaultdict(list)

    def add(self, span: Span) -> None:
        self._places[span.trace].append(len(self._spool))
        self._spool.append(span)

    def runs(self) -> Iterator[LoggedRun]:
        for places in self._places.values():
            # Exports overlap, and a span that is given twice was still made once.
            found = (Span(**self._spool[place]) for place in places)
            spans = {(s.sort, s.id or n): s for n, s in enumerate(found)}.values()
            if any(span.sort not in ("score", "unrelated") for span in spans):
                yield _run(sorted(spans, key=lambda span: (span.sort != "trace", span.start or 0)))


def _run(spans: list[Span]) -> LoggedRun:
    scores = {span.name: span.output for span in spans if span.sort == "score"}
    work = [span for span in spans if span.sort not in ("score", "unrelated")]
    ids = {span.id for span in work}
    root = next((span for span in work if span.parent not in ids), work[0])
    calls = [span for span in work if span.sort == "model"]
    whole = [span for span in work if span is root or span.sort == "agent"]
    given = next((s.input for s in (*whole, *calls) if s.input is not None), None)
    given = next(iter(said_by("user", _messages(given))), given)
    last = next((s.output for s in (*whole, *calls[::-1]) if s.output is not None), None)
    if root.sort == "model":
        last = calls[-1].output
    answer = next(reversed(said_by("assistant", _messages(last))), decoded(last))
    if calls:
        answer = whole_answer(answer, value_at(calls[-1].fields, _FINISH_REASON))
    fields = {key: value for span in spans[::-1] for key, value in span.fields.items()}
    named = fields.get(find_key(fields, _CASE_NAMES) or "")
    model = calls[0].model if calls else ""
    score = next(iter(scores.values())) if len(scores) == 1 else None
    ends = [span.end for span in work if span.end]
    start = min((span.start for span in work if span.start), default=None)
    spent = {name: total([s.spending.get(name) for s in calls]) for name in _SPENT}
    spent["seconds"] = max(ends) - start if ends and start else None
    own = {"trace_id": root.trace, "name": root.name, "input": given, "output": answer}
    return LoggedRun(
        root.place,
        fields | own | {"attributes": fields, "metadata": fields, "scores": scores},
        name_in(digest(as_text(given))[:8] if named is None and given else named),
        member=model if root.sort == "model" else root.name or model,
        member_detail="" if root.sort == "model" else model,
        input=given,
        answer=answer,
        score=score,
        passed=score if isinstance(score, bool) else None,
        error=root.error,
        steps=_steps(work, root, calls) or told_in(answer)[0] or ([] if calls else None),
        url=told_in(fields)[1],
        spending={
            n: root.spending.get(n) if value is None else value for n, value in spent.items()
        },
    )


def _messages(value: Any) -> list[Any]:
    value = decoded(value)
    value = first_of(value, "messages") or first_of(value, "choices") or value
    turns = [
        first_of(turn, "message") or turn for turn in (value if type(value) is list else [value])
    ]
    return turns if any(map(role_of, turns)) else []


def _steps(work: list[Span], root: Span, calls: list[Span]) -> list[Step]:
    """From the tools' own spans; or else from the conversation, which the last call repeats."""
    parents = {span.parent for span in work}
    steps = [
        Step(s.name, decoded(s.input), {"error": s.error} if s.error else decoded(s.output))
        for s in work
        if s.sort == "tool" or (s.sort == "other" and s is not root and s.id not in parents)
    ]
    if calls and all(step.arguments is None and step.result is None for step in steps):
        return steps_in(_messages(calls[-1].input) + _messages(calls[-1].output)) or steps
    return steps
