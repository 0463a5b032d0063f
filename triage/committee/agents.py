"""Users' own agents: JSON in and JSON out, over HTTP or a command's stdin and stdout."""

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryFile
from typing import IO, cast

import aiohttp

from triage.committee.agent_replies import LAST_WORDS_BYTES, TOO_LONG, agent_answer, agent_settings
from triage.committee.member import (
    FILTERED,
    Answer,
    CallFailed,
    api_key,
    http_failure,
    is_filtered,
    turned_away,
)
from triage.committee.network import connection_failure, proxy_for, route
from triage.committee.prompt import Prompt
from triage.committee.question import Question
from triage.committee.replies import MAX_REPLY_CHARS
from triage.committee.secrets import mask_text
from triage.domain.member_config import MemberConfig


async def _read_bounded(stream: asyncio.StreamReader | aiohttp.StreamReader) -> bytes:
    try:
        await stream.readexactly(MAX_REPLY_CHARS + 1)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
    raise CallFailed(TOO_LONG, "skip")


class HttpAgent:
    def __init__(self, config: MemberConfig) -> None:
        self._config = config
        self.destination: str | None = route(config.url or "")
        self._key = api_key(config.api_key_env)
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json", **headers},
            connector=aiohttp.TCPConnector(limit=0),
            proxy=proxy_for(config.url or ""),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
        )

    async def ask(self, question: Question) -> Answer:
        try:
            async with self._session.post(
                self._config.url or "", data=question.json, allow_redirects=False
            ) as got:
                output = await _read_bounded(got.content)
        except aiohttp.ClientError as error:
            unknown = CallFailed(f"no connection ({type(error).__name__})", "retry")
            raise connection_failure(error, str(self.destination)) or unknown from None
        if got.status < 300:
            return agent_answer(self._config, question, output.decode(errors="replace"))
        if is_filtered(got.status, text := output.decode(errors="replace")):
            return turned_away(FILTERED, Prompt(question.as_json()), agent_settings(self._config))
        raise http_failure(got.status, text, got.headers, self._key)

    async def close(self) -> None:
        await self._session.close()


class CommandAgent:
    """Starts the command once for each vote, so that no run can remember another."""

    destination: str | None = None

    def __init__(self, config: MemberConfig, folder: Path) -> None:
        self._config, self._folder = config, folder

    async def ask(self, question: Question) -> Answer:
        # Files, unlike pipes, cannot block an agent that ignores its input or logs a lot.
        with TemporaryFile() as given, TemporaryFile() as log:
            given.write(question.json + b"\n")
            given.seek(0)
            status, output = await self._run(given, log)
            if status:
                log.seek(max(0, log.seek(0, os.SEEK_END) - LAST_WORDS_BYTES))
                last_words = mask_text(log.read().decode(errors="replace").strip())
                raise CallFailed(f"exit status {status}: {last_words}", "skip")
        return agent_answer(self._config, question, output.decode(errors="replace"))

    async def _run(self, given: IO[bytes], log: IO[bytes]) -> tuple[int, bytes]:
        try:
            process = await asyncio.create_subprocess_exec(
                *(self._config.command or ()),
                stdin=given,
                stdout=PIPE,
                stderr=log,
                cwd=self._folder,
                start_new_session=True,
            )
        except OSError as error:
            raise CallFailed(
                f"The command cannot start. Check triage.toml. ({error})", "stop"
            ) from None
        try:
            output = await _read_bounded(cast(asyncio.StreamReader, process.stdout))
            return await process.wait(), output
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.communicate()
            raise

    async def close(self) -> None:
        """Each process has already ended with its vote."""
