"""The far end of `Background`: python -m triage.service.jobs FOLDER JOB."""

import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import orjson
from sqlalchemy import select

from triage.domain.errors import TriageError
from triage.insight.overview import costs_by_day, describe_cost
from triage.pipeline.failures import failures_in
from triage.service.live import Live
from triage.service.process import tune_process
from triage.service.upkeep import triage_new_cases
from triage.store import last_pk
from triage.store.tables import decisions, votes
from triage.workspace import Workspace
lazy from triage.insight.drift_wording import describe_drift

_EMBEDDED_AHEAD, _PROGRESS_EVERY = 300, 0.3


def _learn(workspace: Workspace) -> None:
    workspace.recall()
    # Before the refit, so that the next case on show has its precedents.
    with workspace.database.reading() as connection:
        waiting = select(decisions.c.pattern).where(decisions.c.status == "review")
        keys = set(connection.scalars(waiting.limit(_EMBEDDED_AHEAD)))
    workspace.pipeline.retrieval.embed_missing(keys)
    workspace.learn()


def _run(workspace: Workspace, embedded: bool) -> dict[str, Any]:
    with workspace.database.reading() as connection:
        earlier = last_pk(connection, votes)
    done = workspace.run(embedded=embedded)
    with workspace.database.reading() as connection:
        cost = describe_cost(costs_by_day(connection, votes.c.pk > earlier))
    pending = done.totals.by_status["pending"]
    return {
        "calls": done.work.calls,
        "cost": cost,
        "failures": failures_in(done.work),
        "pending": pending,
    }


def _survey(workspace: Workspace) -> dict[str, Any]:
    drift = workspace.drift()
    # After drift, which may itself move decisions.
    version, at = workspace.review.version(), time.time()
    changes = [{"name": n, "summary": c.summary, **vars(c)} for n, c in drift.changes.items()]
    found = {"drift": drift, "changes": changes, "sentence": describe_drift(drift)}
    return found | {"zones": workspace.zones(), "version": version, "at": at}


JOBS: dict[str, Callable[..., Any]] = {
    "learn": _learn,
    "run": _run,
    "survey": _survey,
    "triage": triage_new_cases,
}


def main(folder: str, job: str) -> None:
    if job != "run" and sys.platform != "win32":
        os.nice(5)
    tune_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Libraries print, so the real stdout is set aside for answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    reported = 0.0

    def listen() -> None:
        for line in sys.stdin.buffer:
            requests.put(line)
        # The server has gone.
        os._exit(0)

    def answer(sort: str, value: Any) -> None:
        answers.write(orjson.dumps([sort, value], option=orjson.OPT_SERIALIZE_NUMPY) + b"\n")
        answers.flush()

    def progress(step: str, done: int, total: int | None) -> None:
        nonlocal reported
        if not done or time.monotonic() - reported > _PROGRESS_EVERY:
            reported = time.monotonic()
            answer("progress", [step, done, total])

    threading.Thread(target=listen, daemon=True).start()
    live = Live(folder, progress=progress)
    while line := requests.get():
        try:
            answer("result", JOBS[job](live.workspace(), **orjson.loads(line)))
        except (TriageError, OSError) as error:
            answer("problem", str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
