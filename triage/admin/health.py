"""What needs someone's attention: escalations, waiting and stuck cases, and failing members."""

import time
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from triage.admin.destinations import destination_problems
from triage.domain.config import Config
from triage.pipeline.failures import standing_failures
from triage.store import load_state
from triage.store.decisions import census
from triage.store.service_state import load_value
from triage.store.tables import call_counts, decisions


@dataclass(frozen=True)
class Health:
    by_status: Counter[str]
    waiting: Counter[str]
    """By lane, and `parked`."""
    escalations: int
    """Cases decided as attacks that nobody has acknowledged."""
    why_pending: str | None
    calls_today: int
    problems: list[str]
    """With members in the last run, with destinations, and with the base rules."""


def seconds_since_a_stop(connection: Connection) -> float:
    return time.time() - float((load_state(connection).last_run or {}).get("stopped at", 0))


def check_health(connection: Connection, config: Config) -> Health:
    counted = census(connection)
    why = connection.scalar(
        select(decisions.c.reason).where(decisions.c.status == "pending").limit(1)
    )
    today = call_counts.c.day == datetime.now(UTC).date().isoformat()
    calls = connection.scalar(select(call_counts.c.calls).where(today))
    problems = standing_failures(connection, config)
    problems += destination_problems(connection, config).values()
    if config.base_rules:
        problems += load_value(connection, "base rules").get("problems", [])
    return Health(
        counted.by_status, counted.waiting, counted.escalations, why, calls or 0, problems
    )
