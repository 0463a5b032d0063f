"""OpenTelemetry's GenAI spans: OTLP's JSON, or what the SDKs' console exporter prints."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from triage.committee.member import amount
from triage.committee.messages import first_of
from triage.evaluation.logs.runs import name_in, value_at
from triage.evaluation.logs.spans import Span, seconds_of

_SORTS: dict[Any, Any] = {"execute_tool": "tool", "retrieval": "tool", "embeddings": "unrelated"}
_SORTS |= {"invoke_agent": "agent", "invoke_workflow": "agent", "create_agent": "unrelated"}
_FAILED = (2, "STATUS_CODE_ERROR", "ERROR")
_CONTENT = re.compile(r"gen_ai\.(?:input|output|prompt|completion|system_|tool\.)")


def is_otel(record: dict[str, Any]) -> bool:
    in_a_trace = "traceId" in record or value_at(record, "context.trace_id")
    return "resourceSpans" in record or bool("attributes" in record and in_a_trace)


def otel_spans(place: str, record: dict[str, Any]) -> Iterator[Span]:
    if "resourceSpans" not in record:
        yield from _spans(place, record)
    for resource in record.get("resourceSpans") or ():
        for scope in resource.get("scopeSpans") or ():
            for span in scope.get("spans") or ():
                yield from _spans(place, span)


def _attributes(given: Any) -> dict[str, Any]:
    if isinstance(given, dict):
        return given
    return {pair["key"]: _plain(pair.get("value") or {}) for pair in given or ()}


def _plain(value: dict[str, Any]) -> Any:
    sort, inner = next(iter(value.items()), (None, None))
    if sort == "arrayValue":
        return [_plain(item) for item in first_of(inner, "values") or ()]
    return _attributes(first_of(inner, "values")) if sort == "kvlistValue" else inner


def _spans(place: str, span: dict[str, Any]) -> Iterator[Span]:
    fields = _attributes(span.get("attributes"))
    trace = name_in(span.get("traceId") or value_at(span, "context.trace_id"))

    def said(*names: str) -> Any:
        return first_of(fields, *(f"gen_ai.{name}" for name in names))

    model, provider = said("request.model", "response.model"), said("provider.name", "system")
    usual = "tool" if said("tool.name") else "model" if model else "unrelated"
    failed = first_of(span.get("status"), "code", "status_code") in _FAILED
    cause = first_of(span.get("status"), "message", "description") or fields.get("error.type")
    yield Span(
        place,
        trace,
        sort := _SORTS.get(name_in(said("operation.name")), usual),
        name_in(said("tool.name" if sort == "tool" else "agent.name") or span.get("name")),
        name_in(span.get("spanId") or value_at(span, "context.span_id")),
        name_in(first_of(span, "parentSpanId", "parent_id")) or None,
        seconds_of(first_of(span, "startTimeUnixNano", "start_time")),
        seconds_of(first_of(span, "endTimeUnixNano", "end_time")),
        said("tool.call.arguments", "input.messages", "prompt") or _numbered(fields, "prompt"),
        said("tool.call.result", "output.messages", "completion")
        or _numbered(fields, "completion"),
        name_in(cause or "failed") if failed else None,
        "/".join(map(name_in, filter(None, (provider, model)))),
        {
            "input_tokens": amount(said("usage.input_tokens", "usage.prompt_tokens")),
            "output_tokens": amount(said("usage.output_tokens", "usage.completion_tokens")),
            "cost": amount(said("usage.cost")),
        },
        {key: value for key, value in fields.items() if not _CONTENT.match(key)},
    )
    for event in span.get("events") or ():
        if event.get("name") == "gen_ai.evaluation.result":
            fields = _attributes(event.get("attributes"))
            score = said("evaluation.score.label", "evaluation.score.value")
            yield Span(place, trace, "score", name_in(said("evaluation.name")), output=score)


def _numbered(fields: dict[str, Any], name: str) -> list[dict[str, Any]] | None:
    """Messages in the older form: `gen_ai.prompt.0.content`, `….1.tool_calls.0.name`."""
    messages: dict[int, dict[str, Any]] = defaultdict(dict)
    calls: dict[int, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    form = re.compile(rf"gen_ai\.{name}\.(\d{{1,6}})\.(?:tool_calls\.(\d+)\.)?(\w+)")
    for key, value in fields.items():
        if found := form.fullmatch(key):
            message = messages[number := int(found[1])]
            (calls[number][found[2]] if found[2] else message)[found[3]] = value
    return [
        {"role": "assistant", **messages[number], "tool_calls": list(calls[number].values())}
        for number in sorted(messages)
    ] or None
