"""Finds the runs in a log or a folder of logs. Each record's tool is told from its content."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from triage.cases.records import Input, files_in, name_of
from triage.committee.messages import first_of
from triage.domain.errors import InputError
from triage.evaluation.logs import inspect_ai
from triage.evaluation.logs.langfuse import is_langfuse, langfuse_spans
from triage.evaluation.logs.otel import is_otel, otel_spans
from triage.evaluation.logs.promptfoo import is_promptfoo_result, promptfoo_run
from triage.evaluation.logs.runs import LoggedRun, checked_fields, plain_run, value_at, with_fields
from triage.evaluation.logs.spans import Span, Traces
from triage.evaluation.plain_records import plain_records

_MAX_LEVELS = 3


def read_log(given: Input, fields: Mapping[str, str]) -> Iterator[LoggedRun]:
    """Any fault stops it, as a figure from part of a log would mislead."""
    fields, found, first = checked_fields(fields), set[str](), None
    for run in _runs(given, fields):
        run = with_fields(run, fields, found)
        first = first or run
        if not run.id:
            raise InputError(
                f"{run.place}: nothing names the run's case. Say where that is with "
                f"--field id=PATH. {_fields_of(run)}"
            )
        yield run
    if first is None:
        raise InputError(f"{name_of(given)}: no runs")
    if missing := [name for name in fields if name not in found]:
        raise InputError(
            f"{name_of(given)}: no run has a field {fields[missing[0]]!r} to take the "
            f"{missing[0]} from. {_fields_of(first)}"
        )


def _fields_of(run: LoggedRun) -> str:
    return f"The record has {', '.join(list(run.record)[:30])}."


def _runs(given: Input, fields: Mapping[str, str]) -> Iterator[LoggedRun]:
    traces, place = Traces(), name_of(given)
    try:
        for number, file in enumerate(_files(given)):
            if isinstance(file, str | Path) and Path(file).suffix == inspect_ai.SUFFIX:
                runs = inspect_ai.runs_in_archive(Path(file))
                yield from (replace(run, file=number) for run in runs)
                continue
            for place, record, *_ in plain_records(file):
                for found in _found_in(place, record, fields, _MAX_LEVELS):
                    if isinstance(found, Span):
                        traces.add(found)
                    else:
                        yield replace(found, file=number) if number else found
        yield from traces.runs()
    except (AttributeError, KeyError, TypeError) as error:
        # The readers take each tool's records to have the shape that the tool gives them.
        raise InputError(f"{place}: not as its tool writes it ({error!r})") from None


def _files(given: Input) -> list[Input]:
    """Beside its archives, a folder of Inspect AI's holds only their indexes."""
    is_folder = isinstance(given, str | Path) and Path(given).is_dir()
    archives = sorted(Path(str(given)).rglob(f"*{inspect_ai.SUFFIX}")) if is_folder else []
    return [*archives] or files_in(given)


def _found_in(
    place: str, record: dict[str, Any], fields: Mapping[str, str], levels: int
) -> Iterator[LoggedRun | Span]:
    if inspect_ai.is_inspect_log(record):
        yield from inspect_ai.runs_in_json(place, record)
    elif is_promptfoo_result(record):
        yield promptfoo_run(place, record)
    elif is_otel(record):
        yield from otel_spans(place, record)
    elif is_langfuse(record):
        yield from langfuse_spans(place, record)
    elif not _is_run(record, fields) and (inner := _enclosed(record, fields, levels)):
        for number, item in enumerate(inner, 1):
            yield from _found_in(f"{place}, item {number}", item, fields, levels - 1)
    else:
        yield plain_run(place, record)


def _is_run(record: dict[str, Any], fields: Mapping[str, str]) -> bool:
    named = [value_at(record, fields[name]) for name in ("id", "verdict") if name in fields]
    if named:
        return any(value is not None for value in named)
    return first_of(record, "verdict", "outcome", "output", "answer") is not None


def _enclosed(record: dict[str, Any], fields: Mapping[str, str], levels: int) -> list[Any]:
    """The runs under a key such as `results` or `data`."""
    for inner in record.values() if levels else ():
        if isinstance(inner, dict) and (found := _enclosed(inner, fields, levels - 1)):
            return found
        if isinstance(inner, list) and inner and all(isinstance(item, dict) for item in inner):
            known = (is_promptfoo_result, is_otel, is_langfuse, lambda item: _is_run(item, fields))
            if any(test(item) for item in inner[:20] for test in known):
                return inner
    return []
