"""Rows of feedback."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, get_args

from triage.cases.records import Input, Record, Rejection, name_of, read_records
from triage.domain.errors import InputError, UnknownVerdict
from triage.domain.fields import storable
from triage.domain.outcome import Status
from triage.domain.rule import Rule, State
from triage.domain.rule_wording import leanings
from triage.domain.task import Task, spelling
from triage.rules.feedback_columns import ROLES, UNSURE_OF_RULE, Chosen, choose_columns
lazy from triage.rules.files import read_expiry

_STATES_POLICY = re.compile(
    r"\b(?:is|are|be|should|must|treat|never|always|unless|when|if|means?|needs?|do not)\b",
    re.IGNORECASE,
)

Known = Callable[[Collection[str]], Collection[str]]
"""Picks those of some texts that the workspace knows."""


@dataclass(frozen=True)
class FeedbackRow:
    place: str
    id: str
    verdict: str | None
    comment: str
    analyst: str
    rule: Rule | None


@dataclass
class FeedbackFile:
    rows: list[FeedbackRow] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    blank: int = 0
    """Rows with neither a verdict nor a rule."""
    headings: list[str] = field(default_factory=list)
    columns: Chosen = field(default_factory=dict)


def read_feedback(
    given: Input,
    task: Task,
    columns: Mapping[str, str] | None = None,
    spellings: Mapping[str, str] | None = None,
    our_reasons: Known = lambda texts: (),
    detections: Callable[[Sequence[tuple[str, str]]], int] = lambda pairs: 0,
) -> FeedbackFile:
    """`columns` names the heading of a role; `spellings` the verdict that a word stands for.

    `detections` counts those pairs of an id and a text in which the text is part of the case.
    """
    verdicts = {
        spelling(word): task.verdict(verdict) for word, verdict in (spellings or {}).items()
    }
    found, named = FeedbackFile(), columns or {}
    # A workbook's sheets may each have other headings. JSON has none, so it is one table.
    tables: dict[tuple[str, ...], list[Record]] = {}
    for record in read_records(given):
        if isinstance(record, Rejection):
            found.rejections.append(record)
        else:
            tables.setdefault(record.headings, []).append(record)
    for records in tables.values():
        headings = headings_in(records)
        chosen = choose_columns(
            name_of(given), headings, named, partial(_is_ours, records, our_reasons)
        )
        unsure = "rule" not in named and spelling(chosen.get("rule", "")) in UNSURE_OF_RULE
        cells = [{role: _text(r.values.get(h)) for role, h in chosen.items()} for r in records]
        if unsure and _names_detections(cells, detections):
            chosen = {
                role: h for role, h in chosen.items() if role not in ("rule", "when", "expires")
            }
        found.headings += [heading for heading in headings if heading not in found.headings]
        found.columns = chosen | found.columns
        if absent := _absent_roles(chosen):
            cause = f"no {absent[0]} among its columns ({', '.join(headings[:8])})"
            found.rejections += [Rejection(r.place, cause, "missing column") for r in records]
            continue
        doubted = unsure and not _reads_as_policy(cells, task)
        for record, filled in zip(records, cells, strict=True):
            cell = dict.fromkeys(ROLES, "") | {role: filled[role] for role in chosen}
            try:
                _add_row(found, record.place, cell, task, verdicts, doubted)
            except UnknownVerdict as error:
                found.rejections.append(Rejection(record.place, str(error), "unknown word"))
            except InputError as error:
                found.rejections.append(Rejection(record.place, str(error)))
    if not found.rows and not found.rejections:
        lacking = (
            f"the column {found.columns.get('verdict')!r} is empty"
            if found.blank
            else "no rows under a header such as id,verdict"
        )
        raise InputError(f"{name_of(given)}: {lacking}")
    return found


def headings_of(given: Input) -> list[str]:
    return headings_in([record for record in read_records(given) if isinstance(record, Record)])


def headings_in(records: Sequence[Record]) -> list[str]:
    return list(
        dict.fromkeys(key for record in records for key in record.headings or record.values)
    )


def _text(value: Any) -> str:
    return storable(str(value)).strip() if isinstance(value, str | int | float) else ""


def _is_ours(records: Sequence[Record], our_reasons: Known, heading: str) -> bool:
    texts = [text for record in records if (text := _text(record.values.get(heading)))]
    # A ticket may be pending or in review too.
    ours = {*our_reasons(set(texts)), *(get_args(Status) if "provisional" in texts else ())}
    return 2 * sum(text in ours for text in texts) > len(texts)


def _names_detections(
    cells: list[dict[str, str]], detections: Callable[[Sequence[tuple[str, str]]], int]
) -> bool:
    pairs = [(cell["id"], cell["rule"]) for cell in cells if cell.get("id") and cell["rule"]]
    return 2 * detections(pairs) >= len(pairs) > 0


def _reads_as_policy(cells: list[dict[str, str]], task: Task) -> bool:
    texts = {cell["rule"] for cell in cells if cell["rule"]}
    sentences = (
        t for t in texts if _STATES_POLICY.search(t) or task.dismissal in leanings(t, task)
    )
    return 2 * len(list(sentences)) > len(texts)


def _absent_roles(chosen: Chosen) -> list[str]:
    return [] if "rule" in chosen else [role for role in ("id", "verdict") if role not in chosen]


def _add_row(
    found: FeedbackFile,
    place: str,
    cell: dict[str, str],
    task: Task,
    verdicts: Mapping[str, str],
    doubted: bool,
) -> None:
    """A `doubted` column may hold the names of detections, so its cells only become drafts."""
    if not cell["verdict"] and not cell["rule"]:
        found.blank += 1
        return
    if not cell["id"] and not cell["rule"]:
        raise InputError("it has a verdict, but no id")
    verdict = verdicts.get(spelling(cell["verdict"])) or (
        task.verdict(cell["verdict"]) if cell["verdict"] else None
    )
    rule = None
    try:
        if cell["rule"] or cell["when"]:
            # Text alone often covers both sides, so only a condition gets the verdict.
            ruled = verdict if cell["when"] else None
            state: State = "draft" if doubted and cell["id"] and not cell["when"] else "active"
            rule = Rule(
                cell["rule"], ruled, cell["when"], read_expiry(cell["expires"]), state
            ).checked(task)
    except InputError as error:
        if not (cell["id"] and verdict):
            raise
        found.rejections.append(rule_rejection(place, error))
    # Our CSV puts a quote before what a spreadsheet would run, and some ids begin with a dash.
    case_id = re.sub(r"^'(?=[-=+@])", "", cell["id"])
    found.rows.append(FeedbackRow(place, case_id, verdict, cell["comment"], cell["analyst"], rule))


def rule_rejection(place: str, error: InputError) -> Rejection:
    return Rejection(place, f"the label is used, but not the rule. {error}")


def truth_rows(given: Input, task: Task) -> dict[str, FeedbackRow]:
    """The first for each id. Any fault stops it, as part of the truth would mislead."""
    found = read_feedback(given, task, {"rule": ""})
    if found.rejections:
        raise InputError(str(found.rejections[0]))
    rows: dict[str, FeedbackRow] = {}
    for row in found.rows:
        if rows.setdefault(row.id, row).verdict != row.verdict:
            raise InputError(f"{row.place}: {row.id} is given two different verdicts")
    return rows


def read_truth(given: Input, task: Task) -> dict[str, str]:
    return {name: row.verdict for name, row in truth_rows(given, task).items() if row.verdict}
