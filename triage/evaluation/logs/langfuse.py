"""Langfuse's traces, observations and scores: from its API, its pages, or blob storage."""

from collections.abc import Iterator
from typing import Any

from triage.committee.member import amount
from triage.committee.messages import decoded, first_of
from triage.domain.fields import plain_name
from triage.evaluation.logs.runs import name_in
from triage.evaluation.logs.spans import Span, seconds_of

_SORTS: dict[str, Any] = {"GENERATION": "model", "AGENT": "agent", "EVALUATOR": "unrelated"}
_SORTS |= {"TOOL": "tool", "RETRIEVER": "tool", "EMBEDDING": "unrelated"}
_ONLY_OF_TRACES = {"projectid", "bookmarked", "htmlpath", "observations"}


def _row(record: dict[str, Any]) -> dict[str, Any]:
    """The API writes `traceId`, and blob storage `trace_id`. CSV has empty cells for null."""
    return {plain_name(key): value for key, value in record.items() if value not in ("", None)}


def _sort(row: dict[str, Any]) -> str | None:
    if {"traceid", "starttime", "type"} <= row.keys():
        return "observation"
    if {"traceid", "datatype", "name"} <= row.keys():
        return "score"
    return "trace" if {"id", "timestamp"} <= row.keys() and _ONLY_OF_TRACES & row.keys() else None


def is_langfuse(record: dict[str, Any]) -> bool:
    return bool(_sort(_row(record))) or (
        isinstance(record.get("trace"), dict) and "observations" in record
    )


def langfuse_spans(place: str, record: dict[str, Any]) -> Iterator[Span]:
    row = _row(record)
    if (sort := _sort(row)) == "score":
        value = first_of(row, "stringvalue", "value")
        if row["datatype"] == "BOOLEAN":
            value = name_in(first_of(row, "value", "stringvalue")).lower() in ("1", "1.0", "true")
        yield Span(place, name_in(row["traceid"]), "score", name_in(row["name"]), output=value)
    elif sort:
        yield _span(place, record, row, sort == "trace")
    for name in ("trace", "observations", "scores"):
        inner = row.get(name)
        for part in inner if isinstance(inner, list) else [inner]:
            if isinstance(part, dict) and _sort(_row(part)):
                yield from langfuse_spans(place, part)


def _span(place: str, record: dict[str, Any], row: dict[str, Any], is_trace: bool) -> Span:
    usage, metadata = decoded(first_of(row, "usagedetails", "usage")), decoded(row.get("metadata"))
    cost = first_of(decoded(row.get("costdetails")), "total")
    bulky = ("input", "output", "metadata", "observations", "scores")
    return Span(
        place,
        name_in(row["id" if is_trace else "traceid"]),
        "trace" if is_trace else _SORTS.get(name_in(row["type"]).upper(), "other"),
        name_in(row.get("name")),
        name_in(row.get("id")),
        name_in(row.get("parentobservationid")) or None,
        seconds_of(first_of(row, "starttime", "timestamp")),
        seconds_of(row.get("endtime")),
        decoded(row.get("input")),
        decoded(row.get("output")),
        name_in(row.get("statusmessage", "failed")) if row.get("level") == "ERROR" else None,
        name_in(first_of(row, "model", "providedmodelname")),
        {
            "input_tokens": amount(first_of(usage, "input"), row.get("inputusage")),
            "output_tokens": amount(first_of(usage, "output"), row.get("outputusage")),
            # It writes 0 where it knows no price.
            "cost": amount(cost, row.get("totalcost"), row.get("calculatedtotalcost")) or None,
            "seconds": amount(row.get("latency")) if is_trace else None,
        },
        {key: value for key, value in record.items() if key not in bulky and value is not None}
        | (metadata if isinstance(metadata, dict) else {}),
    )
