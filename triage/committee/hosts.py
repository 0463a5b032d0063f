"""The processes that serve named functions. They outlast a round of voting, and its event loop."""

import asyncio
import atexit
import json
import os
import signal
import sys
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from subprocess import PIPE
from threading import Lock, Thread
from typing import Any, cast

from triage.committee import function_host
from triage.committee.agent_replies import LAST_WORDS_BYTES, TOO_LONG
from triage.committee.member import CallFailed
from triage.committee.question import Question
from triage.committee.replies import MAX_REPLY_CHARS
from triage.committee.secrets import mask_text
from triage.domain.member_config import MemberConfig

# By `runpy`, as a script's own folder would come first on the path, and hide the agent's modules.
_START = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
# JSON may spell one character with twelve.
_LINE_BYTES = 12 * MAX_REPLY_CHARS
_SECONDS_TO_EXIT = 2


def raised(error: str) -> CallFailed:
    return CallFailed(f"it raised {mask_text(error)}", "skip")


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
            if self.retired:
                self.retire()

    def retire(self) -> None:
        """An idle process gets a moment to exit by itself, as tracing libraries flush then."""
        self.retired = True
        if not self._waiting:
            self._starting.add_done_callback(self._dismiss)

    def _dismiss(self, started: asyncio.Future[asyncio.subprocess.Process]) -> None:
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
            waiting.set_exception(raised(error)) if error else waiting.set_result(reply)

    def _fail(self, error: Exception) -> None:
        self.retired = True
        for waiting in self._waiting.values():
            if not waiting.done():
                waiting.set_exception(error)


class _Pool:
    """Has an event loop of its own, in a thread. All but `submit` runs there."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._shared: dict[tuple[Path, str], tuple[str, _Host]] = {}
        self._hosts: list[_Host] = []
        Thread(target=self._loop.run_forever, daemon=True).start()
        atexit.register(end_hosts)

    def submit[T](self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _start(self, config: MemberConfig, folder: Path) -> _Host:
        self._hosts = [host for host in self._hosts if not host.serving.done()]
        self._hosts.append(_Host(config, folder))
        return self._hosts[-1]

    async def call(self, config: MemberConfig, folder: Path, code: str, question: Question) -> str:
        loaded, host = self._shared.get((folder, config.title), (None, None))
        if host is None or host.retired or loaded != code:
            if host:
                host.retire()
            host = self._start(config, folder)
            self._shared[folder, config.title] = (code, host)
        while True:
            try:
                return await host.call(question)
            except _Ended as ended:
                if ended.calls == 1:
                    raise CallFailed(str(ended), "skip") from None
                # Any of the calls may have done it. Alone, only that one fails.
                host = self._start(config, folder)
                host.retired = True

    async def end(self) -> None:
        for host in self._hosts:
            host.retire()
        await asyncio.gather(*(host.serving for host in self._hosts), return_exceptions=True)


_pool = cache(_Pool)
_STARTING = Lock()


async def call_hosted(config: MemberConfig, folder: Path, code: str, question: Question) -> str:
    """`code` is a fingerprint of the member. When it changes, the function is loaded anew."""
    with _STARTING:
        pool = _pool()
    return await asyncio.wrap_future(pool.submit(pool.call(config, folder, code, question)))


def end_hosts() -> None:
    if _pool.cache_info().currsize:
        with suppress(TimeoutError):
            _pool().submit(_pool().end()).result(2 * _SECONDS_TO_EXIT)
