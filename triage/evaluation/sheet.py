"""An evaluation's votes as arrays of cases by seats. Rationales stay on disk."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sqlalchemy import select

from triage.cases.records import Input
from triage.domain.errors import InputError
from triage.domain.task import Task
from triage.evaluation.spool import Spool
from triage.evaluation.statistics import Array
from triage.pipeline.recorded_votes import Recorded, read_votes
from triage.store import Database, among, chunks
from triage.store.tables import ballots, votes
from triage.store.votes import latest_votes

NOT_ASKED, FAILED = -2, -1
NUMBERS = ("confidence", "input_tokens", "output_tokens", "cost", "seconds")
_NOWHERE = -1


class Said(NamedTuple):
    member: str
    run: int
    verdict: str | None
    rationale: str
    error: str | None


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
    seats: Mapping[str, tuple[str, int]],
    missing: int,
    read: Callable[[list[int]], Sequence[Said]],
) -> Sheet:
    shape = (cases, len(seats))
    return Sheet(
        verdicts,
        list(seats.values()),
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
        query = select(*votes.c["pk", *Said._fields]).where(among(votes.c.pk, pks))
        with database.reading() as connection:
            found = {vote.pk: Said(*vote[1:]) for vote in connection.execute(query)}
        return [found[pk] for pk in pks]

    sheet = _blank(verdicts, len(keys), seats, FAILED, read)
    columns = {seat: column for column, seat in enumerate(seats)}
    wanted = tuple(votes.c[("pk", "ballot_pk", "seat", "verdict", *NUMBERS)])
    with database.reading() as connection:
        for chunk in chunks(enumerate(keys), 500):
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
                    for name, value in zip(NUMBERS, vote[4:], strict=True):
                        sheet.numbers[name][cell] = value
    return sheet


def recorded_sheet(task: Task, ids: Iterable[str], given: Input) -> tuple[Sheet, Recorded]:
    """From a file of votes, which cost nothing to read again and so are not stored."""
    rows = {case_id: row for row, case_id in enumerate(ids)}
    recorded, spool, cells = Recorded(), Spool(), []
    for case_id, vote in read_votes(given, task, recorded):
        if recorded.count(vote, used=case_id in rows):
            choice = task.verdicts.index(vote.verdict) if vote.verdict else FAILED
            cells.append((rows[case_id], vote.seat, choice, vote.confidence))
            spool.append((vote.member, vote.run, vote.verdict, vote.rationale, vote.error))
    recorded.check_any_used(given)
    if recorded.rejections:
        raise InputError(str(recorded.rejections[0]))
    seats = dict(sorted(recorded.seats.items(), key=lambda seat: seat[1]))
    sheet = _blank(
        task.verdicts, len(rows), seats, NOT_ASKED, lambda places: [Said(*spool[p]) for p in places]
    )
    columns = {seat: column for column, seat in enumerate(seats)}
    in_row, in_seat, choices, confidences = zip(*cells, strict=True)
    filled = (in_row, [columns[seat] for seat in in_seat])
    sheet.choices[filled] = choices
    sheet.numbers["confidence"][filled] = np.array(confidences, dtype=float)
    sheet.places[filled] = np.arange(len(cells))
    return sheet, recorded
