"""Writes decisions for other programs."""

import csv
import re
from collections.abc import Iterable
from dataclasses import fields
from datetime import UTC, datetime
from itertools import repeat
from typing import Any, TextIO

import orjson

from triage.domain.decision import Decision, blinded
from triage.domain.source import SEVERITIES
from triage.domain.task import Task
from triage.review.rationales import RATIONALES, with_rationales
from triage.store import Database

OCSF_VERSION = "1.8.0"
# Spreadsheets also take the full-width signs for the start of a formula.
_FORMULA = re.compile("[\t\r]|\\s*[-=+@\uff0b\uff0d\uff1d\uff20]")
_OCSF_STATUS = {"pending": (1, "New"), "review": (2, "In Progress")}
_OCSF_STATUS |= {"provisional": (2, "In Progress"), "settled": (4, "Resolved")}


def write_decisions(
    decisions: Iterable[Decision],
    form: str,
    task: Task,
    out: TextIO,
    rationales_from: Database | None = None,
) -> None:
    """As `jsonl`, `csv`, or `ocsf` (one Detection Finding a line)."""
    rows: Iterable[tuple[Decision, dict[str, Any]]] = (
        with_rationales(rationales_from, decisions)
        if rationales_from
        else zip(decisions, repeat({}))
    )
    if form == "csv":
        writer = csv.writer(out)
        writer.writerow(
            [*(f.name for f in fields(Decision)), *(RATIONALES if rationales_from else ())]
        )
        writer.writerows(
            map(_cell, [*vars(blinded(d)).values(), *more.values()]) for d, more in rows
        )
    elif form == "ocsf":
        write_lines((finding(blinded(d), task, more) for d, more in rows), out)
    else:
        write_lines((vars(d) | more if more else d for d, more in rows), out)


def write_lines(rows: Iterable[Any], out: TextIO) -> None:
    for row in rows:
        out.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE).decode())


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, list):
        return orjson.dumps(value).decode()
    # A spreadsheet would run these as formulas.
    if isinstance(value, str) and _FORMULA.match(value):
        return f"'{value}"
    return value


def finding(decision: Decision, task: Task, more: dict[str, Any] | None = None) -> dict[str, Any]:
    status_id, status = _OCSF_STATUS[decision.status]
    verdict_id, verdict = _ocsf_verdict(decision, task)
    confidence_id = {"settled": 3, "provisional": 2, "review": 1}.get(decision.status, 0)
    return {
        "category_uid": 2,
        "class_uid": 2004,
        "activity_id": 2,
        "type_uid": 200402,
        "time": int((decision.time or datetime.now(UTC)).timestamp() * 1000),
        "severity_id": SEVERITIES.index(decision.severity) + 1 if decision.severity else 0,
        "status_id": status_id,
        "status": status,
        "status_detail": decision.status,
        "verdict_id": verdict_id,
        "verdict": verdict,
        "confidence_id": confidence_id,
        "comment": decision.reason,
        "finding_info": {"uid": decision.id, "title": decision.title},
        "metadata": {
            "version": OCSF_VERSION,
            "profiles": ["incident"],
            "product": {"name": "Grayzone", "vendor_name": "Grayzone"},
            "sequence": decision.cursor,
        },
        "unmapped": {
            "ref": decision.ref,
            "decided_by": decision.decided_by,
            "lane": decision.lane,
            **(more or {}),
        },
    }


def _ocsf_verdict(decision: Decision, task: Task) -> tuple[int, str]:
    # A best guess is no verdict, and another product might close an alert on it.
    if decision.verdict is None or decision.status == "review":
        return 0, "Unknown"
    known = {"benign": (5, "Benign"), "malicious": (2, "True Positive")}
    known["suspicious"] = (4, "Suspicious")
    return next(
        (code for name, code in known.items() if task.recognise(name) == decision.verdict),
        (99, decision.verdict),
    )
