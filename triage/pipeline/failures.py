"""What goes wrong with members in a run, for as long as that still matters."""

import time
from collections import Counter
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, select

from memory.digest import digest
from triage.domain.config import Config
from triage.domain.errors import TriageError
from triage.store import load_state, set_state
from triage.store.tables import decisions, votes
lazy from triage.committee.runner import Work

_FAILURES_KEPT, _VOTES_READ, _DAY = 3, 2000, 86_400


class LatestVotes(NamedTuple):
    valid: int
    failures: list[str]


def latest_votes(connection: Connection, since: datetime) -> LatestVotes:
    """For a run that is still going."""
    newest = select(*votes.c["member", "verdict", "error", "cast_at"]).order_by(votes.c.pk.desc())
    cast = [v for v in connection.execute(newest.limit(_VOTES_READ)) if v.cast_at >= since]
    failed = Counter(f"{vote.member}: {vote.error}" for vote in cast if vote.verdict is None)
    return LatestVotes(len(cast) - failed.total(), _commonest(failed))


def _commonest(failures: Counter[str]) -> list[str]:
    return [f"{cause} ({n}x)" for cause, n in failures.most_common(_FAILURES_KEPT)]


def failures_in(work: Work) -> list[str]:
    stopped = [f"{member}: {why}" for member, why in work.stopped.items()]
    return stopped + _commonest(work.failures)


def raise_if_stopped(work: Work) -> None:
    for member, why in work.stopped.items():
        raise TriageError(f"{member}: {why}")


def record_failures(connection: Connection, config: Config, work: Work) -> None:
    last_run = {"problems": failures_in(work), "stopped at": time.time() if work.stopped else 0}
    set_state(connection, last_run=last_run | {"under": _settings(config)})


def standing_failures(connection: Connection, config: Config) -> list[str]:
    """The last run's. They end with its settings, the last case to ask, or the day of a limit."""
    last_run = load_state(connection).last_run or {}
    any_open = select(decisions.c.case_pk).where(decisions.c.ask).limit(1)
    if last_run.get("under") != _settings(config) or connection.scalar(any_open) is None:
        return []
    new_day = last_run["stopped at"] // _DAY < time.time() // _DAY
    return [one for one in last_run["problems"] if not (new_day and "max_calls_per_day" in one)]


def _settings(config: Config) -> str:
    return digest(config.model_dump_json(include={"committee", "max_calls_per_day"}))
