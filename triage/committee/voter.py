"""One member at work: its concurrency, rate limit and timeout, and the only retry loop."""

import asyncio
import random
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import orjson

from memory.semantic import CHARS_PER_TOKEN
from triage.committee.call_budget import CallBudget, Spent
from triage.committee.identity import seats_of
from triage.committee.member import Answer, CallFailed, Member
from triage.committee.network import announce
from triage.committee.prices import price_of
from triage.committee.prompt import Prompt, first_prompt
from triage.committee.question import Question
from triage.committee.replies import failure
from triage.domain.member_config import GivenFunction, MemberConfig
lazy from triage.committee.agents import CommandAgent, HttpAgent
lazy from triage.committee.chat import ChatMember
lazy from triage.committee.embedded import EmbeddedMember
lazy from triage.committee.functions import GivenAgent, HostedAgent

FIRST_BACKOFF = 0.5
TYPICAL_REPLY_TOKENS = 100
_MAX_BACKOFF, _MAX_RETRY_AFTER = 30.0, 300.0
_MAX_ADAPTATIONS = 12
_FAILURES_WHEN_DOWN = 30
# Seconds between looks for a pause that another process was asked for.
_LOOK_EVERY = 0.25


@dataclass(frozen=True)
class Cast:
    answer: Answer
    cost: float | None = None
    seconds: float | None = None
    """None if no answer came."""


def prompt_tokens(config: MemberConfig, question: Question) -> int:
    """A rough count, from the length of the text."""
    return len(orjson.dumps(first_prompt(config, question).body)) // CHARS_PER_TOKEN


class Voter:
    def __init__(self, config: MemberConfig, folder: Path, budget: CallBudget) -> None:
        self.config = config
        self.seats = seats_of(config, folder)
        self.calls = 0
        self.stopped: str | None = None
        self.destination: str | None = None
        self._folder, self._budget = folder, budget
        self._member: Member | None = None
        self._price = price_of(config)
        self._dearest: float | None = None
        self._slots = asyncio.Semaphore(1 if config.embedded else config.concurrency)
        self._first_call = asyncio.Lock()
        self._halt = asyncio.Event()
        self._key = self.seats[0]
        self._not_before = self._looked = 0.0
        self._failures_in_a_row = 0

    async def vote(self, question: Question) -> Cast | None:
        """One vote, valid or failed; None if the member was stopped before it was asked."""
        retries = adaptations = 0
        while True:
            try:
                async with self._slots:
                    await self._await_turn()
                    # Under a cost limit the first call goes alone, to learn what a call costs.
                    blind = self._budget.max_cost is not None and self._dearest is None
                    async with self._first_call if blind else nullcontext():
                        return None if self.stopped else await self._call(question)
            except Spent as limit:
                self._stop(str(limit))
                return None
            except CallFailed as failed:
                if failed.then == "adapt" and (adaptations := adaptations + 1) <= _MAX_ADAPTATIONS:
                    continue
                self._failures_in_a_row += 1
                if (failed.wait or 0) > _MAX_RETRY_AFTER:
                    self._stop(
                        f"It asks for a pause of {failed.wait:.0f} s. Run again later. ({failed})"
                    )
                elif failed.then == "retry" and (retries := retries + 1) <= self.config.retries:
                    await self._back_off(failed.wait, retries)
                    continue
                elif failed.then == "stop":
                    self._stop(str(failed))
                elif self._failures_in_a_row >= _FAILURES_WHEN_DOWN:
                    self._stop(f"It keeps failing: {failed}. Check it with `triage doctor`.")
                return Cast(Answer(failure(str(failed)), Prompt(None)))

    async def _call(self, question: Question) -> Cast:
        if self._member is None:
            self._member = open_member(self.config, self._folder)
            self.destination = self._member.destination
            if self.destination:
                announce(self.config.title, self.destination)
        expected = self._expected_cost(question)
        if not (self.config.embedded or isinstance(self.config, GivenFunction)):
            self._budget.take(expected)
        self.calls += 1
        start = time.monotonic()
        try:
            async with asyncio.timeout(None if self.config.embedded else self.config.timeout):
                answer = await self._member.ask(question)
        except TimeoutError:
            raise CallFailed(f"no answer within {self.config.timeout:g} s", "retry") from None
        except CallFailed:
            self._budget.correct(-expected)
            raise
        self._failures_in_a_row = 0
        cost = answer.cost
        if cost is None and self._price:
            cost = self._price.of(answer.input_tokens, answer.output_tokens)
        self._budget.correct(0 if cost is None else cost - expected)
        self._dearest = max(self._dearest or 0, cost or 0)
        return Cast(answer, cost, time.monotonic() - start)

    def _expected_cost(self, question: Question) -> float:
        if self._budget.max_cost is None or self._price is None:
            return 0.0
        guess = self._price.of(prompt_tokens(self.config, question), TYPICAL_REPLY_TOKENS)
        return max(guess or 0, self._dearest or 0)

    async def _await_turn(self) -> None:
        while not self.stopped:
            if (wait := self._pause_left()) > 0:
                await self._pause(wait)
                continue
            if rate := self.config.calls_per_minute:
                await self._pause(self._budget.turn(self._key, 60 / rate))
            if self._pause_left() <= 0:
                return

    def _pause_left(self) -> float:
        if (now := time.monotonic()) > self._looked + _LOOK_EVERY:
            self._looked = now
            self._not_before = max(self._not_before, now + self._budget.pause(self._key))
        return self._not_before - now

    async def _back_off(self, asked: float | None, attempt: int) -> None:
        if asked is None:
            await self._pause(
                min(FIRST_BACKOFF * 2 ** (attempt - 1), _MAX_BACKOFF) * random.uniform(0.5, 1)
            )
        else:
            # Retry-After is about the account, so all of the member's calls wait.
            self._not_before = max(self._not_before, time.monotonic() + asked)
            self._budget.pause(self._key, asked)

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._halt.wait(), seconds)

    def _stop(self, why: str) -> None:
        self.stopped = self.stopped or why
        self._halt.set()

    async def close(self) -> None:
        if self._member:
            await self._member.close()


def open_member(config: MemberConfig, folder: Path) -> Member:
    """Each kind of member is imported only when used, as some take seconds to load."""
    if config.embedded:
        return EmbeddedMember(config)
    if config.model:
        return ChatMember(config)
    if config.function:
        if isinstance(config, GivenFunction):
            return GivenAgent(config, config.call)
        return HostedAgent(config, folder)

    return HttpAgent(config) if config.url else CommandAgent(config, folder)
