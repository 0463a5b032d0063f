"""What people should hear of besides attacks: the queue, failing members, drift and trust."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, func, select

from triage.domain.config import Config
from triage.domain.destination_config import NotifyConfig
from triage.domain.trust import Doubt
from triage.domain.wording import counted
from triage.pipeline.failures import standing_failures
from triage.service.delivery.wording import defused
from triage.store import load_state
from triage.store.service_state import load_value
from triage.store.tables import decisions, votes

_VOTES_READ, _VOTES_JUDGED, _FEWEST_FAILURES, _NAMED = 300, 20, 3, 4


@dataclass(frozen=True)
class Condition:
    key: str
    level: int
    """It is told again when this rises. At 0 it is not worth telling, but not over either."""
    title: str
    lines: list[str]
    page: str


def conditions(connection: Connection, config: NotifyConfig, whole: Config) -> Iterator[Condition]:
    if "queue" in config.events:
        yield from _queue(connection, config)
    if "member" in config.events:
        yield from _members(connection, whole)
    if "drift" in config.events:
        yield from _drift(connection)


def _level(amount: float, limit: float) -> int | None:
    """1 beyond the limit, and one more for each doubling. It is over at half the limit."""
    if amount > limit:
        return 1 + int(math.log2(amount / limit))
    return 0 if amount > limit / 2 else None


def _queue(connection: Connection, config: NotifyConfig) -> Iterator[Condition]:
    waits = decisions.c.status.in_(["review", "pending"]) & ~decisions.c.parked
    query = select(decisions.c.lane, func.count(), func.min(decisions.c.added))
    rows = connection.execute(query.where(waits).group_by(decisions.c.lane)).all()
    length = sum(count for lane, count, _ in rows if lane)
    if (level := _level(length, config.max_queue)) is not None:
        lines = [f"{counted(length, 'case')} wait for an analyst. The limit is {config.max_queue}."]
        yield Condition("queue", level, f"The queue has {counted(length, 'case')}", lines, "")
    # A spot check can wait: the machine has decided it.
    if ages := [(added, lane) for lane, _, added in rows if lane != "spot-check"]:
        added, lane = min(ages, key=lambda pair: pair[0])
        hours = (time.time() - added) / 3600
        if (level := _level(hours, config.max_wait_hours)) is not None:
            line = f"It waits for {'an analyst' if lane else 'the committee'}."
            lines = [f"{line} The limit is {config.max_wait_hours:g} hours."]
            page = {None: "cases", "novel": "novel"}.get(lane, "")
            yield Condition("age", level, f"A case has waited {hours:.1f} hours", lines, page)


def _members(connection: Connection, config: Config) -> Iterator[Condition]:
    """A member fails if it had to stop, or if half of its latest votes failed."""
    newest = select(*votes.c["member", "error", "cast_at"]).order_by(votes.c.pk.desc())
    since = datetime.now(UTC) - timedelta(hours=1)
    latest: dict[str, list[str | None]] = defaultdict(list)
    for member, error, cast_at in connection.execute(newest.limit(_VOTES_READ)):
        if cast_at > since and len(latest[member]) < _VOTES_JUDGED:
            latest[member].append(error)
    failing = {}
    for member, errors in latest.items():
        if len(failed := [*filter(None, errors)]) >= max(len(errors) / 2, _FEWEST_FAILURES):
            failing[member] = f"{len(failed)} of its last {len(errors)} votes failed"
    for problem in standing_failures(connection, config):
        # The others count single failed votes.
        if not re.search(r"\(\d+x\)$", problem):
            member, _, cause = problem.partition(": ")
            failing[member] = cause
    if failing or any(any(errors) for errors in latest.values()):
        lines = [defused(f"{member}: {cause}", 190) for member, cause in failing.items()]
        title = (
            "A member is failing" if len(failing) == 1 else f"{len(failing)} members are failing"
        )
        yield Condition("member", len(failing), title, lines[:_NAMED], "cases")


def _drift(connection: Connection) -> Iterator[Condition]:
    changes = load_value(connection, "drift").get("changes", [])
    doubt = Doubt(**load_state(connection).doubt or {})
    lines = [defused(change, 200) for change in changes]
    if suspended := [*doubt.sources, *doubt.titles]:
        lines.append(f"Trust is suspended for {defused(', '.join(suspended), 150)}.")
    if lines:
        yield Condition("drift", len(lines), "Drift", lines, "insights")


def trusted(connection: Connection) -> list[str]:
    """Each as a source of decisions and a verdict, such as `committee benign`."""
    return sorted(" ".join(pair) for pair in load_state(connection).trusted or ())


def trust_news(before: list[str], now: list[str]) -> Condition:
    won, lost = sorted({*now} - {*before}), sorted({*before} - {*now})
    lines = [f"Lost by {defused(name, 80)}: its decisions are provisional again." for name in lost]
    lines += [f"Won by {defused(name, 80)}: its decisions are now settled." for name in won]
    return Condition("trust", 1, f"Trust was {'lost' if lost else 'won'}", lines[:6], "insights")
