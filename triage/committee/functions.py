"""A Python function as the agent: handed in and run here, or named and run in its own process."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from subprocess import PIPE
from typing import Any, cast

import orjson

from triage.committee import function_host
from triage.committee.agent_replies import LAST_WORDS_BYTES, TOO_LONG, agent_answer
from triage.committee.member import Answer, CallFailed
from triage.committee.question import Question
from triage.committee.replies import MAX_REPLY_CHARS
from triage.committee.secrets import mask_text
from triage.domain.member_config import MemberConfig

# By `runpy`, as a script's own folder would come first on the path, and hide the agent's modules.
_START = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
# JSON may spell one character with twelve.
_LINE_BYTES = 12 * MAX_REPLY_CHARS
_SECONDS_TO_EXIT = 2


def _raised(error: str) -> CallFailed:
    return CallFailed(f"it raised {mask_text(error)}", "skip")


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
            raise _raised(function_host.described(error)) from None
        return agent_answer(self._config, question, reply)

    async def close(self) -> None:
        self._threads.shutdown(wait=False)


class _Ended(Exception):
    """The process ended while it had `calls` to answer."""

    def __init__(self, cause: str, calls: int) -> None:
        super().__init__(cause)
        self.calls = calls


class _Host:
    """One process. It takes no new calls once `retired`, and ends with the last that it has."""

    def __init__(self, config: MemberConfig, folder: Path) -> None:
        self.retired = False
        self._numbers = count()
        self._waiting: dict[int, asyncio.Future[str]] = {}
        self._last_words = b""
        self._starting = asyncio.ensure_future(
            asyncio.create_subprocess_exec(
                *(config.python or sys.executable, "-c", _START, function_host.__file__),
                config.function or "",
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd=folder,
                limit=_LINE_BYTES,
                start_new_session=True,
            )
        )
        self._hung = False
        self.serving = asyncio.create_task(self._serve())

    async def call(self, question: Question) -> str:
        number = next(self._numbers)
        reply: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._waiting[number] = reply
        try:
            with suppress(OSError):
                process = await asyncio.shield(self._starting)
                requests = cast(asyncio.StreamWriter, process.stdin)
                requests.write(b"[%d,%b]\n" % (number, question.json))
            return await reply
        except asyncio.CancelledError:
            # A thread cannot be stopped, so a call that timed out costs the process.
            self.retired = self._hung = True
            raise
        finally:
            del self._waiting[number]
            if self.retired and not self._waiting:
                self.end()

    def end(self) -> None:
        """An idle process gets a moment to exit by itself, as tracing libraries flush then."""
        self.retired = True
        self._starting.add_done_callback(self._dismiss)

    def _dismiss(self, started: "asyncio.Future[asyncio.subprocess.Process]") -> None:
        if not started.cancelled() and not started.exception():
            cast(asyncio.StreamWriter, started.result().stdin).close()
            delay = 0 if self._hung else _SECONDS_TO_EXIT
            asyncio.get_running_loop().call_later(delay, self._kill, started.result())

    def _kill(self, process: asyncio.subprocess.Process) -> None:
        if not self.serving.done():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

    async def _serve(self) -> None:
        try:
            process = await asyncio.shield(self._starting)
        except OSError as error:
            return self._fail(CallFailed(f"Python cannot start. Check `python`. ({error})", "stop"))
        logging = asyncio.create_task(self._keep_last_words(process))
        replies = cast(asyncio.StreamReader, process.stdout)
        try:
            async for line in replies:
                self._settle(*json.loads(line))
            self.retired = True
            await asyncio.wait([logging], timeout=_SECONDS_TO_EXIT)
        except ValueError:
            self._fail(_Ended(TOO_LONG, len(self._waiting)))
        finally:
            self._kill(process)
            logging.cancel()
            await replies.read()
            status = await process.wait()
        said = mask_text(self._last_words.decode(errors="replace").strip())
        self._fail(_Ended(f"its process ended with status {status}: {said}", len(self._waiting)))

    async def _keep_last_words(self, process: asyncio.subprocess.Process) -> None:
        while said := await cast(asyncio.StreamReader, process.stderr).read(1 << 16):
            self._last_words = (self._last_words + said)[-LAST_WORDS_BYTES:]

    def _settle(self, number: int | None, reply: str, error: str | None) -> None:
        if number is None:
            cause = f"The function cannot be loaded. Check triage.toml. ({mask_text(str(error))})"
            self._fail(CallFailed(cause, "stop"))
        elif (waiting := self._waiting.get(number)) and not waiting.done():
            waiting.set_exception(_raised(error)) if error else waiting.set_result(reply)

    def _fail(self, error: Exception) -> None:
        self.retired = True
        for waiting in self._waiting.values():
            if not waiting.done():
                waiting.set_exception(error)


class HostedAgent:
    """Imports the function once, and starts anew only after a crash or a timeout."""

    destination: str | None = None

    def __init__(self, config: MemberConfig, folder: Path) -> None:
        self._config, self._folder = config, folder
        self._hosts: list[_Host] = []
        self._shared: _Host | None = None

    def _start(self) -> _Host:
        self._hosts = [host for host in self._hosts if not host.serving.done()]
        self._hosts.append(_Host(self._config, self._folder))
        return self._hosts[-1]

    async def ask(self, question: Question) -> Answer:
        if self._shared is None or self._shared.retired:
            self._shared = self._start()
        host = self._shared
        while True:
            try:
                return agent_answer(self._config, question, await host.call(question))
            except _Ended as ended:
                if ended.calls == 1:
                    raise CallFailed(str(ended), "skip") from None
                # Any of the calls may have done it. Alone, only that one fails.
                host = self._start()
                host.retired = True

    async def close(self) -> None:
        for host in self._hosts:
            host.end()
        await asyncio.gather(*(host.serving for host in self._hosts), return_exceptions=True)
