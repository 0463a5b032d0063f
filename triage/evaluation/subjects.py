"""The cases under evaluation, and what is known to be true of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from memory.digest import digest
from triage.cases.reading import Reader
from triage.cases.records import Input, Upload, name_of
from triage.committee.traces import as_text
from triage.domain.case import Case, headline
from triage.domain.config import Config
from triage.domain.errors import InputError
from triage.domain.task import Task
from triage.evaluation.ids import masked_ids
from triage.evaluation.plain_records import plain_records
from triage.evaluation.spool import Spool
from triage.review.regression_set import MARK
from triage.rules.feedback_rows import truth_rows


@dataclass(frozen=True, slots=True)
class Truth:
    verdict: str
    analyst: str = ""
    reason: str = ""


@dataclass(frozen=True)
class Subjects:
    """In order. Only their names are held in memory."""

    titles: dict[str, str]
    spool: Spool
    truth: dict[str, Truth]

    @classmethod
    def read(cls, config: Config, given: Input) -> Subjects:
        subjects = cls({}, Spool(), {})
        given = list(given) if isinstance(given, Iterator) else given
        if _is_regression_set(given):
            cases = _regression_cases(given, config.task, subjects.truth)
        else:
            cases = (item.case for item in Reader(config).read_all(given))
        for case in cases:
            subjects.titles[case.id] = (case.title or headline(case.content))[:200]
            subjects.spool.append(case)
        return subjects

    @cached_property
    def ids(self) -> list[str]:
        """As they were given. An evaluation's results have them masked."""
        return list(self.titles)

    def truth_of(self, row: int) -> Truth | None:
        return self.truth.get(self.ids[row])

    def unmatched_truth(self) -> list[str]:
        """The ids that have a truth and are no case, masked."""
        return masked_ids([case_id for case_id in self.truth if case_id not in self.titles])

    def case(self, row: int) -> Case:
        kept = self.spool[row]
        kept["time"] = kept["time"] and datetime.fromisoformat(kept["time"])
        return Case(**kept | {"set_aside": [tuple(field) for field in kept["set_aside"]]})

    def cases(self) -> Iterator[Case]:
        return map(self.case, range(len(self.titles)))

    def add_truth(self, given: Input, task: Task) -> None:
        rows = truth_rows(given, task).items()
        known = {i: Truth(row.verdict, row.analyst, row.comment) for i, row in rows if row.verdict}
        if known.keys().isdisjoint(self.titles):
            raise InputError(f"{name_of(given)}: no row names one of these cases")
        self.truth.update(known)


def _is_regression_set(given: Input) -> bool:
    # A pipe can be read only once.
    if isinstance(given, str | Path) and not Path(given).is_file():
        return False
    if isinstance(given, Upload) and not given.file.seekable():
        return False
    try:
        return MARK in next(plain_records(given)).values
    except InputError, StopIteration:
        return False


def _regression_cases(given: Input, task: Task, truth: dict[str, Truth]) -> Iterator[Case]:
    """Exactly as they were stored, with nothing guessed anew. The agent sees no label."""
    for place, row, *_ in plain_records(given):
        try:
            case, verdict = _regression_case(row), task.verdict(row["verdict"])
        except KeyError as error:
            raise InputError(f"{place}: a regression case needs {error}") from None
        except (InputError, TypeError, ValueError) as error:
            raise InputError(f"{place}: {error}") from None
        if case.id in truth:
            raise InputError(f"{place}: {case.id} is given twice")
        truth[case.id] = Truth(verdict, str(row.get("analyst", "")), str(row.get("reason", "")))
        yield case


def _regression_case(row: dict[str, Any]) -> Case:
    time = datetime.fromisoformat(row["time"]) if row.get("time") else None
    content, title = dict(row["content"]), str(row.get("title") or "")
    content_hash = str(row.get("content_hash") or digest(as_text(content)))
    return Case(str(row["id"]), str(row.get("source", "")), title, time, content, content_hash)
