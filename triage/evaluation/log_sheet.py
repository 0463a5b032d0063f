"""Another tool's runs as a sheet of votes, with the cases that they name."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from memory.digest import digest
from triage.cases.records import Input, name_of
from triage.committee.messages import decoded
from triage.committee.prices import Price, price_of
from triage.committee.question import Question, Shown
from triage.committee.replies import read_reply
from triage.committee.secrets import mask_text
from triage.committee.traces import as_text
from triage.domain.case import Case
from triage.domain.errors import InputError
from triage.domain.member_config import MemberConfig
from triage.domain.task import Task
from triage.evaluation.ids import masked_ids
from triage.evaluation.logs.files import read_log
from triage.evaluation.logs.outcomes import (
    MAX_OUTCOME_CHARS,
    MAX_OUTCOMES,
    Column,
    Outcomes,
    outcome_of,
    same_outcome,
)
from triage.evaluation.logs.runs import LoggedRun, name_in
from triage.evaluation.plain_records import plain_records
from triage.evaluation.sheet import FAILED, NOT_ASKED, Sheet, SpooledVotes
from triage.evaluation.spool import Spool
from triage.evaluation.subjects import Subjects, Truth
from triage.pipeline.recorded_votes import Recorded
from triage.rules.feedback_columns import choose_columns
from triage.rules.feedback_rows import headings_in

SOURCE = "log"
_ONE_RUN = "No case has two runs, so none can flip. If some should, see to --field id=PATH."


@dataclass(frozen=True)
class Log:
    subjects: Subjects
    sheet: Sheet
    recorded: Recorded
    caveats: list[str]


def load_log(
    task: Task,
    given: Input,
    fields: Mapping[str, str],
    passing: str | float | None,
    subjects: Subjects | None,
    truth: Input | None,
) -> Log:
    """With no `subjects`, the cases are those that the log names."""
    reader = _LogReader(task, passing, subjects)
    for run in read_log(given, fields):
        reader.add(run)
    reader.recorded.check_any_used(given)
    log = reader.finish(name_of(given))
    if truth is None:
        return log
    if tuple(log.sheet.verdicts) == task.verdicts:
        log.subjects.add_truth(truth, task)
        return replace(log, sheet=replace(log.sheet, passed=None))
    return replace(log, sheet=_graded_by(truth, log))


def _graded_by(truth: Input, log: Log) -> Sheet:
    """For outcomes that are not the task's: a run passes if it has the one that is expected."""
    if log.sheet.passed is not None:
        raise InputError("The log's runs are already passes and fails, so it takes no --truth.")
    known = _expected_outcomes(truth)
    if known.keys().isdisjoint(log.subjects.titles):
        raise InputError(
            f"{name_of(truth)}: no row has the id of one of these cases, and a verdict"
        )
    log.subjects.truth.update({i: Truth(name) for i, name in known.items()})
    sheet, passed = log.sheet, np.full(log.sheet.choices.shape, FAILED)
    for row, case_id in enumerate(log.subjects.titles):
        if wanted := known.get(case_id):
            # Runs may spell the one outcome in several ways. The last is for those that failed.
            right = np.array([*(same_outcome(wanted, name) for name in sheet.verdicts), False])
            choices = sheet.choices[row]
            passed[row] = np.where(choices == NOT_ASKED, FAILED, right[np.maximum(choices, FAILED)])
    return replace(sheet, passed=passed)


def _expected_outcomes(truth: Input) -> dict[str, str]:
    records = list(plain_records(truth))
    columns = choose_columns(name_of(truth), headings_in(records), {}, lambda _: False)
    known: dict[str, str] = {}
    for place, row, *_ in records:
        case_id = name_in(row.get(columns.get("id", "")))
        outcome = outcome_of(row.get(columns.get("verdict", "")))
        if case_id and outcome and not same_outcome(known.setdefault(case_id, outcome), outcome):
            raise InputError(f"{place}: {case_id} is given two different verdicts")
    return known


class _LogReader:
    def __init__(self, task: Task, passing: str | float | None, subjects: Subjects | None) -> None:
        self.recorded = Recorded()
        self._task, self._subjects = task, subjects
        self._cases, self._members = Column(), Column()
        self._inputs, self._votes, self._outcomes = Spool(), SpooledVotes(), Outcomes(task, passing)
        self._targets: dict[int, str] = {}
        self._caveats: dict[str | None, None] = {}
        self._seen: dict[int, int] = {}
        question = Question(task, Shown("", "", None, {}))
        self._read = lru_cache(256)(lambda answer: read_reply(answer, question))

    def add(self, run: LoggedRun) -> None:
        if self._subjects and run.id not in self._subjects.titles:
            self.recorded.unmatched += 1
            return
        if run.error:
            run = replace(run, answer=None, score=None, passed=None)
        answer = "" if run.answer is None else as_text(run.answer)
        if run.run and self._is_repeated(run, answer):
            return
        case = self._cases.add((run.id, "" if self._subjects else run.id_detail))
        if case == len(self._inputs):
            self._inputs.append(None if self._subjects else _case(run))
        if run.target and (target := self._task.recognise(run.target)):
            self._targets[case] = target
        member = self._members.add((run.member or "agent", run.member_detail))
        reading = self._read(answer)
        self._outcomes.add(reading.verdict, answer, run.score, run.passed)
        is_bare = run.score is None and len(answer) <= MAX_OUTCOME_CHARS
        words = reading.rationale if reading.verdict else "" if is_bare else answer
        self._votes.add(
            case,
            member,
            int(run.run) if run.run.isdecimal() and len(run.run) < 10 else None,
            (run.rationale or words, run.error, run.steps, run.url),
            run.spending | {"confidence": reading.confidence, "cost": _cost(run)},
        )
        self._caveats[run.caveat] = None
        self.recorded.used += 1

    def _is_repeated(self, run: LoggedRun, answer: str) -> bool:
        """Another file's run 1 is another run; the same file's is not."""
        key = hash((run.file, run.id, run.id_detail, run.member, run.member_detail, run.run))
        said = hash((outcome_of(answer), outcome_of(run.score)))
        if key not in self._seen:
            self._seen[key] = said
            return False
        if self._seen[key] != said:
            raise InputError(
                f"{run.place}: run {run.run} of {run.id} is given twice, with different outcomes. "
                "If they are different agents' runs, say so with --field member=PATH."
            )
        self._caveats["Some runs are in the log twice, and were counted once."] = None
        return True

    def finish(self, name: str) -> Log:
        names, choices, passed = self._outcomes.chosen()
        if not 0 < len(names) <= MAX_OUTCOMES:
            found = f"over {MAX_OUTCOMES} different outcomes" if names else "no outcome"
            raise InputError(
                f"{name}: its runs have {found}. Say where it is with --field verdict=PATH."
            )
        # An outcome may be the agent's own words.
        shown = list(map(mask_text, names))
        names = [s if shown.count(s) == 1 else f"{s} {n + 1}" for n, s in enumerate(shown)]
        ids = self._cases.labels()
        subjects = self._subjects or Subjects(dict.fromkeys(ids, ""), self._inputs, {})
        for case, verdict in self._targets.items():
            subjects.truth.setdefault(ids[case], Truth(verdict))
        places = {case_id: row for row, case_id in enumerate(subjects.titles)}
        rows = np.array([places[case_id] for case_id in ids])
        # A member may be named by its address, with a key in it.
        members = masked_ids(self._members.labels())
        sheet = self._votes.sheet(name, names, len(places), members, choices, rows)
        if passed is not None:
            # A run that broke did not pass; one that nobody graded is not counted.
            passed = np.where((passed == FAILED) & (choices == FAILED), 0, passed)
            sheet = replace(sheet, passed=np.append(passed, FAILED)[sheet.places])
        if len(sheet.seats) == len(sheet.members):
            self._caveats[_ONE_RUN] = None
        caveats = [caveat for caveat in (*self._caveats, self._outcomes.caveat) if caveat]
        return Log(subjects, sheet, self.recorded, caveats)


def _case(run: LoggedRun) -> Case:
    given: Any = decoded(run.input)
    content = given if isinstance(given, dict) else {"input": given} if given else {}
    return Case(run.id, SOURCE, "", None, content, digest(as_text(content)))


def _cost(run: LoggedRun) -> float | None:
    """As the log states it, or else by the model's list price."""
    if (stated := run.spending.get("cost")) is not None:
        return stated
    tokens = [run.spending.get(name) for name in ("input_tokens", "output_tokens")]
    if tokens[0] is None or tokens[1] is None:
        return None
    price = _price(run.member) or _price(run.member_detail)
    return price.of(int(tokens[0]), int(tokens[1])) if price else None


@cache
def _price(model: str) -> Price | None:
    return price_of(MemberConfig(model=model)) if model else None
