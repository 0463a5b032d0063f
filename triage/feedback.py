"""Imports analysts' feedback: rows of `id` and `verdict`, with `comment`, `analyst` and `rule`."""

from dataclasses import dataclass, field

from sqlalchemy import select

from memory.pattern import digest
from triage.cases.case import find_cases
from triage.cases.fields import text_of
from triage.cases.reading import ID_NAMES
from triage.cases.records import Input, Rejection, name_of, read_records
from triage.deciding.docket import Docket
from triage.deciding.labelling import NewLabel, record_labels
from triage.errors import InputError
from triage.rules import add_rule, check_text, list_rules
from triage.store.tables import labels
from triage.task import Task

_VERDICT_NAMES = ("verdict", "label", "disposition", "classification", "truth")


@dataclass(frozen=True)
class FeedbackRow:
    place: str
    id: str
    verdict: str
    comment: str
    analyst: str
    rule: str


@dataclass
class Imported:
    labels: int = 0
    unchanged: int = 0
    rules: int = 0
    rejections: list[Rejection] = field(default_factory=list)


def read_feedback(given: Input, task: Task) -> tuple[list[FeedbackRow], list[Rejection]]:
    rows, rejections = [], []
    for record in read_records(given):
        if isinstance(record, Rejection):
            rejections.append(record)
            continue
        values = record.values
        case_id, stated = text_of(values, *ID_NAMES), text_of(values, *_VERDICT_NAMES)
        rule = text_of(values, "rule")
        try:
            if not case_id or not stated:
                filled = ", ".join(list(values)[:8])
                raise InputError(
                    f"no {'verdict' if case_id else 'id'} among its filled fields ({filled})"
                )
            comment, analyst = (
                text_of(values, "comment", "reason", "note"),
                text_of(values, "analyst"),
            )
            verdict = task.verdict(stated)
            rows.append(
                FeedbackRow(
                    record.place, case_id, verdict, comment, analyst, rule and check_text(rule)
                )
            )
        except InputError as error:
            rejections.append(Rejection(record.place, str(error)))
    return rows, rejections


def read_truth(given: Input, task: Task) -> dict[str, str]:
    """The verdict for each id. Any fault stops it, as part of the truth would mislead."""
    rows, rejections = read_feedback(given, task)
    if rejections:
        raise InputError(str(rejections[0]))
    truth: dict[str, str] = {}
    for row in rows:
        if truth.setdefault(row.id, row.verdict) != row.verdict:
            raise InputError(f"{row.place}: {row.id} is given two different verdicts")
    if not truth:
        raise InputError(f"{name_of(given)}: no rows of id and verdict")
    return truth


def import_feedback(docket: Docket, given: Input, analyst: str) -> Imported:
    rows, rejections = read_feedback(given, docket.config.task)
    if not rows and not rejections:
        raise InputError(f"{name_of(given)}: no rows of id and verdict")
    origin = digest(
        *(part for row in rows for part in (row.id, row.verdict, row.comment, row.analyst))
    )
    with docket.writing() as connection:
        found = find_cases(connection, [row.id for row in rows])
        # Importing a file again must not undo the corrections made since.
        done = set(connection.scalars(select(labels.c.case_pk).where(labels.c.origin == origin)))
        rules_before = len(list_rules(connection))
        new, usable = [], 0
        for row in rows:
            pk = found[row.id]
            if isinstance(pk, InputError):
                rejections.append(Rejection(row.place, str(pk)))
                continue
            usable += 1
            if pk not in done:
                new.append(NewLabel(pk, row.verdict, row.analyst or analyst, row.comment))
                if row.rule:
                    add_rule(connection, row.rule, row.analyst or analyst, [pk])
        stored = record_labels(docket, connection, new, origin)
        return Imported(
            stored, usable - stored, len(list_rules(connection)) - rules_before, rejections
        )
