"""Puts polls to the committee, many at a time, and stores each vote as it arrives."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import select

from triage.committee.ballots import OpenBallot, Poll, VoteLog, look_up, open_ballots
from triage.committee.call_budget import CallBudget
from triage.committee.early_stopping import EarlyStopping
from triage.committee.identity import panel_of, seats_of
from triage.committee.prices import price_of
from triage.committee.voter import TYPICAL_REPLY_TOKENS, Voter, prompt_tokens
from triage.domain.errors import InputError
from triage.domain.member_config import MemberConfig
from triage.domain.task import Task
from triage.domain.vote import Tally
from triage.store import Database, Row, among, chunks
from triage.store.tables import ballots, votes

_OPENED_AT_ONCE = 64
_STORED_WITHIN_SECONDS = 0.05


@dataclass
class Work:
    """What the committee did, or in a dry run what it would do at most."""

    calls: int = 0
    cost: float | None = 0.0
    """In US dollars; None if any call's price is unknown."""
    stopped: dict[str, str] = field(default_factory=dict)
    """For each member that was stopped, why."""
    failures: Counter[str] = field(default_factory=Counter)
    """Failed votes, by member and cause."""
    shortened: int = 0
    unanswered: int = 0
    """Failed votes for which no reply came at all."""

    def spend(self, cost: float | None) -> None:
        self.cost = None if cost is None or self.cost is None else self.cost + cost


class Runner:
    def __init__(
        self,
        database: Database,
        task: Task,
        committee: Sequence[MemberConfig],
        folder: Path,
        budget: CallBudget,
    ) -> None:
        unpriced = [member.title for member in committee if price_of(member) is None]
        if budget.max_cost is not None and unpriced:
            raise InputError(
                f"--max-cost needs the price of {unpriced[0]}, which is unknown. "
                "Give input_price and output_price (dollars for a million tokens) in triage.toml."
            )
        self.work = Work()
        self.panel = panel_of(task, committee, folder)
        self.seats = {member: seats_of(member, folder) for member in committee}
        self.all_seats = [seat for seats in self.seats.values() for seat in seats]
        self._database, self._folder = database, folder
        self._budget = budget
        self._log = VoteLog(database)
        self._estimated: set[str] = set()

    def estimate(self, polls: Iterable[Poll]) -> None:
        """Count into `work` the calls that `hold` would make at most, and make none."""
        for chunk in chunks(polls, _OPENED_AT_ONCE):
            with self._database.reading() as connection:
                found = look_up(connection, chunk, self.panel, self.all_seats)
            for ballot in found:
                if ballot.finished or ballot.poll.key in self._estimated:
                    continue
                self._estimated.add(ballot.poll.key)
                for member, seats in self.seats.items():
                    if calls := sum(seat not in ballot.answers for seat in seats):
                        price, size = price_of(member), prompt_tokens(member, ballot.poll.question)
                        self.work.calls += calls
                        self.work.spend(
                            price.of(size * calls, TYPICAL_REPLY_TOKENS * calls) if price else None
                        )

    def votes_on(self, poll: Poll) -> list[Row]:
        query = (
            select(*votes.c["member", "verdict", "rationale"])
            .join(ballots)
            .where(ballots.c.key == poll.key)
        )
        with self._database.reading() as connection:
            return list(connection.execute(query.where(among(votes.c.seat, self.all_seats))))

    def hold(
        self, polls: Iterable[Poll], done: Callable[[Poll, bool], None], in_full: bool
    ) -> None:
        """Call `done` with each poll, and whether every vote that it needed has been answered."""
        with self._database.reading() as connection:
            stopping = None if in_full else EarlyStopping(connection, self.panel)
        try:
            if _loop_is_running():
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(asyncio.run, self._hold(polls, done, stopping)).result()
            else:
                asyncio.run(self._hold(polls, done, stopping))
        except ExceptionGroup as group:
            raise _first(group) from None
        finally:
            self._log.flush()
            self._budget.close()
        if stopping:
            with self._database.writing() as connection:
                stopping.save(connection)

    async def _hold(
        self,
        polls: Iterable[Poll],
        done: Callable[[Poll, bool], None],
        stopping: EarlyStopping | None,
    ) -> None:
        voters = [Voter(member, self._folder, self._budget) for member in self.seats]
        for voter in voters:
            voter.stopped = self.work.stopped.get(voter.config.title)
        arrived = asyncio.Event()

        def opened() -> Iterator[OpenBallot]:
            for chunk in chunks(polls, _OPENED_AT_ONCE):
                if all(voter.stopped for voter in voters):
                    return
                yield from open_ballots(self._database, chunk, self.panel, self.all_seats)

        async def work(waiting: Iterator[OpenBallot]) -> None:
            for ballot in waiting:
                done(
                    ballot.poll,
                    ballot.finished or await self._fill(ballot, voters, stopping, arrived),
                )

        async def store() -> None:
            while await arrived.wait():
                await asyncio.sleep(_STORED_WITHIN_SECONDS)
                arrived.clear()
                self._log.flush()

        try:
            async with asyncio.TaskGroup() as tasks:
                storing, waiting = tasks.create_task(store()), opened()
                lanes = 2 * max(voter.config.concurrency for voter in voters)
                await asyncio.wait([tasks.create_task(work(waiting)) for _ in range(lanes)])
                storing.cancel()
        finally:
            for voter in voters:
                self.work.calls += voter.calls
                if voter.stopped:
                    self.work.stopped[voter.config.title] = voter.stopped
                await voter.close()

    async def _fill(
        self,
        ballot: OpenBallot,
        voters: list[Voter],
        stopping: EarlyStopping | None,
        arrived: asyncio.Event,
    ) -> bool:
        """Ask each member once, then again, until the runs are used up or `stopping` is."""
        tried = await self._ask_one(ballot, voters, arrived) if ballot.poll.confirms else None
        # An interrupted ballot may hold other answers, and one vote must not hide their dissent.
        if tried in ballot.answers and set(ballot.answers.values()) == {ballot.poll.confirms}:
            self._log.close(ballot, list(ballot.answers))
            arrived.set()
            return True
        most = max(len(voter.seats) for voter in voters)
        asked: list[str] = []
        agreed_after: list[int] = []
        for wave in [[run] for run in range(most)] if stopping else [list(range(most))]:
            turns = [(voter, run) for run in wave for voter in voters if run < len(voter.seats)]
            asked += [voter.seats[run] for voter, run in turns]
            missing = [(v, run) for v, run in turns if v.seats[run] not in {*ballot.answers, tried}]
            async with asyncio.TaskGroup() as tasks:
                for voter, run in missing:
                    tasks.create_task(self._ask(ballot, voter, run, arrived))
            tally = Tally(tuple(filter(None, map(ballot.answers.get, asked))), len(asked))
            if stopping is None or not tally.quorum:
                continue
            runs = wave[0] + 1
            if tally.agreed is None or runs == most:
                stopping.note(
                    ballot.poll, tally.verdicts[0], agreed_after, split=tally.agreed is None
                )
                break
            if stopping.enough(ballot.poll, tally.agreed, runs, len(tally.verdicts)):
                stopping.note(ballot.poll, tally.agreed, (), split=False)
                break
            agreed_after.append(runs)
        complete = all(seat in ballot.answers for seat in asked)
        if complete:
            self._log.close(ballot, asked)
            arrived.set()
        return complete

    async def _ask_one(
        self, ballot: OpenBallot, voters: list[Voter], arrived: asyncio.Event
    ) -> str | None:
        """Ask one run of the first member that is not stopped, and return its seat."""
        for voter in voters:
            if voter.seats[0] not in ballot.answers:
                await self._ask(ballot, voter, 0, arrived)
            if voter.seats[0] in ballot.answers or not voter.stopped:
                return voter.seats[0]
        return None

    async def _ask(
        self, ballot: OpenBallot, voter: Voter, run: int, arrived: asyncio.Event
    ) -> None:
        if (cast := await voter.vote(ballot.poll.question)) is None:
            return
        reading = cast.answer.reading
        self._log.add(ballot, voter.seats[run], voter.config.title, run + 1, cast)
        arrived.set()
        if cast.seconds is None:
            self.work.unanswered += 1
        else:
            ballot.answers[voter.seats[run]] = reading.verdict
            self.work.spend(cast.cost)
            self.work.shortened += cast.answer.prompt.shortened
        if reading.error and reading.error != voter.stopped:
            self.work.failures[f"{voter.config.title}: {reading.error}"] += 1


def _loop_is_running() -> bool:
    """True in a notebook, where `asyncio.run` needs a thread of its own."""
    try:
        return asyncio.get_running_loop() is not None
    except RuntimeError:
        return False


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
