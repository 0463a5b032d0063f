"""Inspect AI's logs, as `.eval` or `.json`. A run is one epoch of one sample."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from compression.zstd import ZstdError
from pathlib import Path
from typing import Any

from triage.cases.json_records import record_of
from triage.cases.record import MAX_DOCUMENT_CHARS, Rejection
from triage.committee.member import amount
from triage.committee.messages import first_of, said_by, steps_in
from triage.domain.errors import InputError
from triage.evaluation.logs.runs import LoggedRun, name_in, total, value_at, whole_answer

SUFFIX = ".eval"
_GRADES = {"C": True, "I": False, "P": False, "N": False, 1: True, 0: False}
_ATTACHED = "attachment://"


def is_inspect_log(record: dict[str, Any]) -> bool:
    return "status" in record and "plan" in record and value_at(record, "eval.task") is not None


def runs_in_json(place: str, log: dict[str, Any]) -> Iterator[LoggedRun]:
    for number, sample in enumerate(log.get("samples") or (), 1):
        yield _run(f"{place}, sample {number}", log, sample)


def runs_in_archive(path: Path) -> Iterator[LoggedRun]:
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was retried is there twice, and the later stands.
            entries = {entry.filename: entry for entry in archive.infolist()}
            first = entries.get("header.json") or entries["_journal/start.json"]
            header = _read(archive, first)
            for name, entry in entries.items():
                if name.startswith("samples/") and name.endswith(".json"):
                    yield _run(f"{path}, {name}", header, _read(archive, entry))
    except (zipfile.BadZipFile, zlib.error, ZstdError, KeyError, ValueError, OSError) as error:
        raise InputError(f"{path}: not a readable Inspect AI log ({error})") from None


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> dict[str, Any]:
    if entry.file_size > MAX_DOCUMENT_CHARS:
        raise ValueError(f"{entry.filename} is over {MAX_DOCUMENT_CHARS >> 20} MB")
    if isinstance(record := record_of(entry.filename, json.loads(archive.read(entry))), Rejection):
        raise ValueError(record)
    return record.values


def _run(place: str, header: dict[str, Any], sample: dict[str, Any]) -> LoggedRun:
    messages = _resolved(sample.get("messages") or [], sample.get("attachments") or {})
    score: dict[str, Any] = next(iter((sample.get("scores") or {}).values()), {})
    grade, given = score.get("value"), sample.get("input")
    usage = list((sample.get("model_usage") or {}).values())
    steps = steps_in(messages)
    # Inspect's agents hand in their answer by this tool. That is the verdict, and no step to it.
    steps = steps[:-1] if steps and steps[-1].tool == "submit" else steps
    answer = value_at(sample, "output.completion") or "".join(said_by("assistant", messages)[-1:])
    unfinished = header.get("status") != "success"
    return LoggedRun(
        place,
        sample,
        name_in(sample.get("id")),
        name_in(value_at(header, "eval.task")),
        name_in(value_at(header, "eval.model")),
        run=name_in(sample.get("epoch")),
        input="\n".join(said_by("user", given)) if isinstance(given, list) else given,
        answer=whole_answer(answer, value_at(sample, "output.choices.0.stop_reason")),
        score=grade,
        passed=_GRADES.get(grade) if isinstance(grade, str | int | float) else None,
        target=name_in(value_at(sample, "target.0") or sample.get("target")),
        error=first_of(sample.get("error"), "message"),
        steps=steps,
        spending={
            "input_tokens": total([part.get("input_tokens") for part in usage]),
            "output_tokens": total([part.get("output_tokens") for part in usage]),
            "cost": total([part.get("total_cost") for part in usage]),
            "seconds": amount(sample.get("total_time")),
        },
        caveat="Inspect AI did not finish this log, so runs may be missing."
        if unfinished
        else None,
    )


def _resolved(value: Any, attachments: dict[str, str]) -> Any:
    if isinstance(value, str) and value.startswith(_ATTACHED):
        return attachments.get(value.removeprefix(_ATTACHED), value)
    if isinstance(value, dict):
        return {key: _resolved(inner, attachments) for key, inner in value.items()}
    return [_resolved(inner, attachments) for inner in value] if isinstance(value, list) else value
