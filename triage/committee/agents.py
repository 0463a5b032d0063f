"""Users' own agents: JSON in and JSON out, over HTTP or a command's stdin and stdout."""

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import aiohttp
import orjson

from triage.committee.member import Answer, CallFailed, api_key, http_failure, token_count
from triage.committee.prompt import Prompt
from triage.committee.question import Question
from triage.committee.replies import MAX_REPLY_CHARS, read_reply
from triage.config import MemberConfig


def _answer(config: MemberConfig, question: Question, output: bytes) -> Answer:
    usage = None
    with suppress(orjson.JSONDecodeError, AttributeError):
        usage = orjson.loads(output).get("usage")
    return Answer(
        read_reply(output.decode(errors="replace"), question),
        Prompt(question.as_json()),
        {"agent": config.title, "version": config.version},
        token_count(usage, "input_tokens", "prompt_tokens"),
        token_count(usage, "output_tokens", "completion_tokens"),
    )


async def _read_bounded(stream: asyncio.StreamReader | aiohttp.StreamReader) -> bytes:
    try:
        await stream.readexactly(MAX_REPLY_CHARS + 1)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
    raise CallFailed("the agent wrote over 1 MB", "skip")


class HttpAgent:
    def __init__(self, config: MemberConfig) -> None:
        self._config = config
        self._key = api_key(config.api_key_env)
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json", **headers},
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
        )

    async def ask(self, question: Question) -> Answer:
        body = orjson.dumps(question.as_json())
        try:
            async with self._session.post(
                self._config.url or "", data=body, allow_redirects=False
            ) as got:
                output = await _read_bounded(got.content)
        except aiohttp.ClientError as error:
            raise CallFailed(f"no connection ({type(error).__name__})", "retry") from None
        if got.status >= 300:
            raise http_failure(got.status, output.decode(errors="replace"), got.headers, self._key)
        return _answer(self._config, question, output)

    async def close(self) -> None:
        await self._session.close()


class CommandAgent:
    """Starts the command once for each vote, so that no run can remember another."""

    def __init__(self, config: MemberConfig, folder: Path) -> None:
        self._config, self._folder = config, folder

    async def ask(self, question: Question) -> Answer:
        try:
            process = await asyncio.create_subprocess_exec(
                *(self._config.command or ()),
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd=self._folder,
                start_new_session=True,
            )
        except OSError as error:
            raise CallFailed(
                f"The command cannot start. Check triage.toml. ({error})", "stop"
            ) from None
        try:
            output, complaints = await process.communicate(orjson.dumps(question.as_json()) + b"\n")
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        if process.returncode:
            last_words = complaints.decode(errors="replace").strip()[-300:]
            raise CallFailed(f"exit status {process.returncode}: {last_words}", "skip")
        return _answer(self._config, question, output)

    async def close(self) -> None:
        """Each process has already ended with its vote."""
