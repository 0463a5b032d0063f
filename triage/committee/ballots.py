"""Opens ballots and stores votes. A ballot asked before keeps its votes, so no call is repeated."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import orjson
from sqlalchemy import Connection, select

from memory.digest import digest
from triage.committee.question import Question
from triage.committee.voter import Cast
from triage.domain.vote import Tally
from triage.store import Database, among, insert, update_each, upsert
from triage.store.changes import record_change
from triage.store.tables import ballots, texts, votes
from triage.store.votes import latest_votes


@dataclass(frozen=True)
class Poll:
    """A question to put. The same key always means the same ballot."""

    key: str
    question: Question
    case_pk: int | None = None
    follows: str | None = None
    new_rules: Sequence[int] = ()
    """The rules that were not in the prompt when the case last split."""
    related: Sequence[str] = ()
    """The kinds of the related alerts in the prompt."""
    confirms: str | None = None
    """A verdict for which one agreeing vote is enough."""


@dataclass
class OpenBallot:
    poll: Poll
    pk: int = 0
    answers: dict[str, str | None] = field(default_factory=dict)
    """By seat: the verdict, or None for a reply without one."""
    finished: bool = False


def look_up(
    connection: Connection, polls: Sequence[Poll], panel: str, seats: list[str]
) -> list[OpenBallot]:
    """What is already stored for each poll."""
    query = select(ballots).where(among(ballots.c.key, [poll.key for poll in polls]))
    stored = {row.key: row for row in connection.execute(query)}
    columns = tuple(votes.c["ballot_pk", "seat", "verdict", "seconds", "refused"])
    cast = latest_votes(connection, [row.pk for row in stored.values()], columns)
    found = [OpenBallot(poll) for poll in polls]
    for ballot in found:
        if (row := stored.get(ballot.poll.key)) is None:
            continue
        answers = {
            s: v.verdict for s, v in cast[row.pk].items() if v.seconds is not None and s in seats
        }
        # A case needs a quorum, so unclear replies are asked again. An evaluation counts them.
        if row.case_pk and not Tally(tuple(filter(None, answers.values())), len(row.seats)).quorum:
            answers = {
                s: verdict for s, verdict in answers.items() if verdict or cast[row.pk][s].refused
            }
        one_vote_will_not_do = len(row.seats) == 1 and row.confirms not in (
            None,
            ballot.poll.confirms,
        )
        ballot.pk, ballot.answers = row.pk, answers
        ballot.finished = (
            row.closed
            and row.panel == panel
            and answers.keys() >= set(row.seats)
            and not one_vote_will_not_do
        )
    return found


def open_ballots(
    database: Database, polls: Sequence[Poll], panel: str, seats: list[str]
) -> list[OpenBallot]:
    now = datetime.now(UTC)
    with database.writing() as connection:
        found = look_up(connection, polls, panel, seats)
        reopened = {"panel": panel, "seats": seats, "closed": False, "opened_at": now}
        changes = {
            b.pk: ({"opened_at": now} if b.finished else reopened)
            | {"related": [*b.poll.related], "confirms": b.poll.confirms}
            for b in found
            if b.pk
        }
        update_each(connection, ballots, changes)
        if new := {ballot.poll.key: ballot for ballot in found if not ballot.pk}:
            rows = [_ballot_row(ballot.poll) | reopened for ballot in new.values()]
            for key, pk in connection.execute(
                ballots.insert().returning(ballots.c.key, ballots.c.pk), rows
            ):
                new[key].pk = pk
        record_change(connection, "votes", [poll.case_pk for poll in polls if poll.case_pk])
    return found


def _ballot_row(poll: Poll) -> dict[str, Any]:
    return {
        "key": poll.key,
        "case_pk": poll.case_pk,
        "follows": poll.follows,
        "confirms": poll.confirms,
        "recorded": False,
        "rules": [[rule.number, rule.version] for rule in poll.question.rules],
        "new_rules": list(poll.new_rules),
        "related": list(poll.related),
        "precedents": [[p.case_pk, p.verdict, p.similarity] for p in poll.question.precedents],
    }


def release_cache(connection: Connection) -> None:
    """An evaluation passes over its votes once, and SQLite's cache would only fill with them."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA shrink_memory")


class Texts:
    """Prompts, settings and traces that wait to be stored, each once."""

    def __init__(self) -> None:
        self._bodies: dict[str, str] = {}

    def keep(self, value: Any) -> str | None:
        if not value:
            return None
        body = orjson.dumps(value).decode()
        self._bodies[key := digest(body)] = body
        return key

    def store(self, connection: Connection) -> None:
        upsert(connection, texts, [{"key": k, "body": body} for k, body in self._bodies.items()])


class VoteLog:
    """Collects the votes that arrive together, and stores them in one transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._clear()

    def _clear(self) -> None:
        self._votes: list[dict[str, Any]] = []
        self._texts = Texts()
        self._closed: dict[int, dict[str, Any]] = {}
        self._cases: set[int | None] = set()

    def add(self, ballot: OpenBallot, seat: str, member: str, run: int, cast: Cast) -> None:
        answer = cast.answer
        self._cases.add(ballot.poll.case_pk)
        self._votes.append(
            {
                "ballot_pk": ballot.pk,
                "seat": seat,
                "member": member,
                "run": run,
                **vars(answer.reading),
                "settings": self._texts.keep(answer.settings),
                "prompt": self._texts.keep(answer.prompt.body),
                "trace": self._texts.keep(answer.trace.as_json()),
                "shortened": answer.prompt.shortened,
                "input_tokens": answer.input_tokens,
                "output_tokens": answer.output_tokens,
                "cost": cast.cost,
                "seconds": cast.seconds,
                "cast_at": datetime.now(UTC),
            }
        )

    def close(self, ballot: OpenBallot, asked: list[str]) -> None:
        self._cases.add(ballot.poll.case_pk)
        self._closed[ballot.pk] = {"seats": asked, "closed": True}

    def flush(self) -> None:
        if not self._cases:
            return
        with self._database.writing() as connection:
            if self._cases == {None}:
                release_cache(connection)
            self._texts.store(connection)
            insert(connection, votes, self._votes)
            update_each(connection, ballots, self._closed)
            record_change(connection, "votes", filter(None, self._cases))
        self._clear()
