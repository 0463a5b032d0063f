"""Serves a user's function in a process of its own: one JSON line in, one out, many at a time.

It is run as a script, perhaps by another Python, so it needs only the standard library.
"""

from __future__ import annotations

import asyncio
import dataclasses
import importlib
import inspect
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Thread
from typing import Any

# Threads start only as they are needed, and one that hangs must not take a later call's place.
MAX_THREADS = 4096
_SECONDS_TO_EXIT = 5


def plain(value: Any) -> Any:
    """For JSON encoders: SDKs' messages are pydantic models or dataclasses."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_none=True)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=str)
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "value", str(value))


async def call(function: Callable[[Any], Any], question: Any, threads: ThreadPoolExecutor) -> str:
    """The function's reply, as a command would print it."""
    if inspect.iscoroutinefunction(function):
        reply = function(question)
    else:
        reply = await asyncio.get_running_loop().run_in_executor(threads, _run, function, question)
    reply = await reply if inspect.isawaitable(reply) else reply
    if isinstance(reply, str):
        return str.__str__(reply)
    return json.dumps(reply, default=plain, ensure_ascii=False)


def _run(function: Callable[[Any], Any], question: Any) -> Any:
    try:
        return function(question)
    except StopIteration as error:
        # A future cannot hold this one, and the call would never end.
        raise RuntimeError("StopIteration") from error


def described(error: BaseException) -> str:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename != __file__ and not frame.filename.startswith("<frozen")
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {str(error)[:300]}{place}"


def _load(name: str) -> Any:
    where, _, attributes = name.rpartition(":")
    if where.endswith(".py"):
        path = Path(where).resolve(strict=True)
        sys.path.insert(0, str(path.parent))
        where = path.stem
    found: Any = importlib.import_module(where)
    for attribute in attributes.split("."):
        found = getattr(found, attribute)
    if not callable(found):
        raise TypeError(f"{attributes} is not a function")
    return found


def main(name: str) -> None:
    # What the agent prints or reads must not mix with the lines of this exchange.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    loop, threads = asyncio.new_event_loop(), ThreadPoolExecutor(MAX_THREADS)
    asyncio.set_event_loop(loop)
    try:
        function = _load(name)
    except BaseException as error:
        replies.write(json.dumps([None, None, described(error)]) + "\n")
        return

    async def answer(number: int, question: Any) -> None:
        try:
            outcome = [number, await call(function, question, threads), None]
        except (Exception, SystemExit) as error:
            outcome = [number, None, described(error)]
        replies.write(json.dumps(outcome) + "\n")

    def listen() -> None:
        for line in requests:
            asyncio.run_coroutine_threadsafe(answer(*json.loads(line)), loop)
        loop.call_soon_threadsafe(loop.stop)
        # Nobody is left to end a call that hangs.
        time.sleep(_SECONDS_TO_EXIT)
        os._exit(1)

    Thread(target=listen, daemon=True).start()
    loop.run_forever()


if __name__ == "__main__":
    main(sys.argv.pop())
