"""An evaluation's votes as arrays of cases by seats. Rationales stay on disk."""

from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import orjson
from sqlalchemy import select

from triage.cases.records import Input, name_of
from triage.committee.ballots import release_cache
from triage.committee.replies import MAX_RATIONALE_CHARS
from triage.committee.secrets import mask_text
from triage.committee.traces import safe_trace
from triage.domain.errors import InputError
from triage.domain.steps import Step, Trace
from triage.domain.task import Task
from triage.evaluation.spool import Spool
from triage.evaluation.statistics import Array
from triage.pipeline.recorded_votes import Recorded, read_votes
from triage.store import Database, among, chunks, rows_of
from triage.store.tables import ballots, texts, votes
from triage.store.votes import latest_votes

NOT_ASKED, FAILED = -2, -1
NUMBERS = ("confidence", "input_tokens", "output_tokens", "cost", "seconds")
PASS_FAIL = ("pass", "fail")
MAX_RUNS = 100
_NOWHERE = -1


class Said(NamedTuple):
    member: str
    run: int
    verdict: str | None
    rationale: str
    error: str | None
    trace: Trace


@dataclass(frozen=True)
class Sheet:
    verdicts: Sequence[str]
    seats: list[tuple[str, int]]
    """The member and run of each column."""
    choices: Array
    """The index of a verdict, `FAILED` or `NOT_ASKED`."""
    numbers: dict[str, Array]
    """NaN where not known."""
    places: Array
    """Where `read` finds each vote's words."""
    read: Callable[[list[int]], Sequence[Said]]
    has_steps: bool = False
    passed: Array | None = None
    """For each vote 1, 0, or -1 where it was not graded."""

    @property
    def asked(self) -> Array:
        return np.asarray(self.choices != NOT_ASKED)

    def gives(self, truth: Array) -> Array:
        """As `passed`, for the place of each case's verdict. A failed vote does not pass."""
        return np.where(self.asked & (truth >= 0)[:, None], self.choices == truth[:, None], -1)

    def said(self, row: int) -> Sequence[Said]:
        return self.read([place for place in self.places[row].tolist() if place != _NOWHERE])

    @property
    def members(self) -> list[str]:
        return list(dict.fromkeys(member for member, _ in self.seats))

    def columns(self, member: str) -> list[int]:
        return [column for column, seat in enumerate(self.seats) if seat[0] == member]

    def counts(self, member: str | None = None) -> Array:
        """For each case, the valid votes for each verdict: one member's, or everyone's."""
        choices = self.choices if member is None else self.choices[:, self.columns(member)]
        return np.stack(
            [(choices == verdict).sum(axis=1) for verdict in range(len(self.verdicts))], 1
        )


def _blank(
    verdicts: Sequence[str],
    cases: int,
    seats: list[tuple[str, int]],
    missing: int,
    read: Callable[[list[int]], Sequence[Said]],
) -> Sheet:
    shape = (cases, len(seats))
    return Sheet(
        verdicts,
        seats,
        np.full(shape, missing, dtype=np.int16),
        {name: np.full(shape, np.nan) for name in NUMBERS},
        np.full(shape, _NOWHERE, dtype=np.int64),
        read,
    )


def load_sheet(
    database: Database, verdicts: Sequence[str], keys: list[str], seats: dict[str, tuple[str, int]]
) -> Sheet:
    """One row for each ballot key. A vote that never came has failed."""

    def read(pks: list[int]) -> list[Said]:
        query = (
            select(*votes.c["pk", *Said._fields[:-1]], texts.c.body)
            .outerjoin(texts, texts.c.key == votes.c.trace)
            .where(among(votes.c.pk, pks))
        )
        with database.reading() as connection:
            release_cache(connection)
            found = {
                pk: Said._make([*vote, Trace.from_json(trace and orjson.loads(trace))])
                for pk, *vote, trace in rows_of(connection, query)
            }
        return [found[pk] for pk in pks]

    sheet, has_steps = _blank(verdicts, len(keys), list(seats.values()), FAILED, read), False
    columns = {seat: column for column, seat in enumerate(seats)}
    wanted = tuple(votes.c[("pk", "ballot_pk", "seat", "verdict", "trace", *NUMBERS)])
    with database.reading() as connection:
        for chunk in chunks(enumerate(keys), 500):
            release_cache(connection)
            rows = {key: row for row, key in chunk}
            found = connection.execute(
                select(ballots.c.pk, ballots.c.key).where(among(ballots.c.key, rows))
            )
            places = {ballot.pk: rows[ballot.key] for ballot in found}
            for pk, cast in latest_votes(connection, places, wanted).items():
                for seat in cast.keys() & columns.keys():
                    vote, cell = cast[seat], (places[pk], columns[seat])
                    sheet.choices[cell] = verdicts.index(vote.verdict) if vote.verdict else FAILED
                    sheet.places[cell] = vote.pk
                    has_steps = has_steps or vote.trace is not None
                    for name, value in zip(NUMBERS, vote[5:], strict=True):
                        sheet.numbers[name][cell] = value
    return replace(sheet, has_steps=has_steps)


class SpooledVotes:
    """Votes from a file, which cost nothing to read again and so are not stored."""

    def __init__(self) -> None:
        self._spool, self._has_steps = Spool(), False
        self._seats, self._numbers = array("i"), array("d")

    def add(
        self,
        case: int,
        member: int,
        run: int | None,
        words: tuple[str, str | None, list[Step] | None, str | None],
        numbers: Mapping[str, float | None],
    ) -> None:
        """`words` are the rationale, the error, the steps and the link to the trace."""
        self._seats.extend((case, member, -1 if run is None else run))
        self._numbers.extend(np.nan if (n := numbers.get(name)) is None else n for name in NUMBERS)
        self._spool.append(words)
        self._has_steps = self._has_steps or words[2] is not None

    def sheet(
        self,
        name: str,
        verdicts: Sequence[str],
        cases: int,
        members: list[str],
        choices: Array,
        rows: Array,
    ) -> Sheet:
        """`choices` has each vote's verdict, and `rows` each case's row."""
        case, member, run = np.asarray(self._seats).reshape(-1, 3).T
        # Runs are numbered in many ways, so a vote's column is its turn among its member's.
        order, turn = np.lexsort((run, member, case)), np.zeros(len(run), dtype=int)
        group = (case.astype(np.int64) * len(members) + member)[order]
        turn[order] = np.arange(len(run)) - np.searchsorted(group, group)
        if turn.max() >= MAX_RUNS or len(members) > MAX_RUNS:
            raise InputError(
                f"{name}: over {MAX_RUNS} members, or over {MAX_RUNS} runs of one case"
            )
        first, seats = np.zeros(len(members), dtype=int), list[tuple[str, int]]()
        for number in sorted(range(len(members)), key=members.__getitem__):
            first[number] = len(seats)
            seats += [(members[number], n + 1) for n in range(turn[member == number].max() + 1)]

        def said(place: int) -> Said:
            verdict = verdicts[choices[place]] if choices[place] >= 0 else None
            number = int(run[place] if run[place] >= 0 else turn[place] + 1)
            rationale, error, trace = _masked(*self._spool[place])
            error = None if verdict else error or "no clear verdict was recorded"
            return Said(members[member[place]], number, verdict, rationale, error, trace)

        sheet = _blank(verdicts, cases, seats, NOT_ASKED, lambda places: [*map(said, places)])
        cells = (rows[case], first[member] + turn)
        sheet.choices[cells], sheet.places[cells] = choices, np.arange(len(run))
        by_name = np.asarray(self._numbers).reshape(-1, len(NUMBERS)).T
        for values, filled in zip(by_name, sheet.numbers.values(), strict=True):
            filled[cells] = values
        return replace(sheet, has_steps=self._has_steps)


def _masked(
    rationale: str, error: str | None, steps: list[Any] | None, url: str | None
) -> tuple[str, str | None, Trace]:
    """Only the few votes that are shown or compared pay for masking."""
    trace, rationale = safe_trace(steps and [Step(**step) for step in steps], url, rationale)
    rationale = rationale if trace.as_json() else mask_text(rationale)
    return rationale[:MAX_RATIONALE_CHARS], error and mask_text(error), trace


def recorded_sheet(task: Task, ids: Iterable[str], given: Input) -> tuple[Sheet, Recorded]:
    rows = {case_id: row for row, case_id in enumerate(ids)}
    recorded, spooled, choices = Recorded(), SpooledVotes(), array("i")
    members: dict[str, int] = {}
    for case_id, vote in read_votes(given, task, recorded):
        if recorded.count(vote, used=case_id in rows):
            choices.append(task.verdicts.index(vote.verdict) if vote.verdict else FAILED)
            member = members.setdefault(vote.member, len(members))
            words = (vote.rationale, vote.error, vote.steps, vote.url)
            spooled.add(rows[case_id], member, vote.run, words, vote.numbers)
    recorded.check_any_used(given)
    if recorded.rejections:
        raise InputError(str(recorded.rejections[0]))
    sheet = spooled.sheet(
        name_of(given),
        task.verdicts,
        len(rows),
        [*members],
        np.array(choices),
        np.arange(len(rows)),
    )
    return sheet, recorded
