"""A Python function as the agent: handed in and run here, or named and run in its own process."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import orjson

from triage.committee import function_host
from triage.committee.agent_replies import agent_answer
from triage.committee.hosts import call_hosted, raised
from triage.committee.identity import seats_of
from triage.committee.member import Answer
from triage.committee.question import Question
from triage.domain.member_config import MemberConfig


class GivenAgent:
    destination: str | None = None

    def __init__(self, config: MemberConfig, function: Callable[[Any], Any]) -> None:
        self._config, self._function = config, function
        self._threads = ThreadPoolExecutor(function_host.MAX_THREADS)

    async def ask(self, question: Question) -> Answer:
        try:
            # Each run has its own copy, which it may change.
            given = orjson.loads(question.json)
            reply = await function_host.call(self._function, given, self._threads)
        except (Exception, SystemExit) as error:
            raise raised(function_host.described(error)) from None
        return agent_answer(self._config, question, reply)

    async def close(self) -> None:
        self._threads.shutdown(wait=False)


class HostedAgent:
    destination: str | None = None

    def __init__(self, config: MemberConfig, folder: Path) -> None:
        self._config, self._folder = config, folder.resolve()
        self._code = seats_of(config, folder)[0]

    async def ask(self, question: Question) -> Answer:
        reply = await call_hosted(self._config, self._folder, self._code, question)
        return agent_answer(self._config, question, reply)

    async def close(self) -> None:
        """Its process waits for the next round."""
