"""Draws the random sample of machine decisions that analysts check blind.

A source that is earning trust gets what is left of each day's allowance, once a run is over. A
trusted one is watched at a thin rate, as it decides, so that nothing is closed and then drawn.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, func, select

from memory.digest import digest
from triage.domain.config import Config
from triage.domain.trust import Trust
from triage.pipeline.trust import Source, current_panel, earners, measure_trust
from triage.store import insert, last_pk, load_state, rows_of, set_state
from triage.store.backlog import Step, mark_cases_by
from triage.store.tables import cases, decisions, draws

# Recurrences are the bulk of all decisions, so a lower rate gives them as many checks.
_RECURRENCE_SHARE = 0.2
# Under this many machine decisions, the checks would be most of the work that they are to save.
WORTH_CHECKING = 100
_WATCH_SHARE, _DAYS_BACK = 0.25, 30
# On a day with more cases than this, a draw waits until they have grown by a fiftieth.
_BUSY_DAY, _GROWTH = 2000, 50
_UNDRAWN = ~select(draws.c.case_pk).where(draws.c.case_pk == decisions.c.case_pk).exists()


class Undrawn(NamedTuple):
    case_pk: int
    day: str
    ticket: float
    source: str
    verdict: str
    panel: str


def ticket_of(ref: str, seed: int) -> float:
    """From 0 to 1. It depends on a case's name, never on its content."""
    return int(digest(str(seed), ref)[:12], 16) / 16**12


def draw_as_decided(
    connection: Connection,
    config: Config,
    trusted: Collection[Source],
    candidates: Sequence[Undrawn],
) -> list[int]:
    """Record and return those that get a place."""
    memory, by_day = config.memory, defaultdict(list)
    small = not candidates or not _is_worth_checking(connection)
    per_day = (
        memory.spot_checks_per_day
        if small
        else math.ceil(_WATCH_SHARE * memory.spot_checks_per_day)
    )
    for case in candidates:
        if small or (case.source, case.verdict) in trusted:
            by_day[case.day].append(case)
    won: list[tuple[Undrawn, float]] = []
    for day, theirs in by_day.items():
        if (room := memory.spot_checks_per_day - _count(connection, draws, day)) <= 0:
            continue
        # On a busy day the rate is thinned, so that the evening is checked as well as the morning.
        thinned = per_day / max(_count(connection, decisions, name) for name in (day, _eve(day)))
        rates = {True: _RECURRENCE_SHARE * memory.spot_check_rate, False: memory.spot_check_rate}
        chances = ((case, min(rates[case.source == "precedent"], thinned)) for case in theirs)
        winners = [(case, 1 / chance) for case, chance in chances if case.ticket < chance]
        won += sorted(winners, key=lambda pair: pair[0].ticket)[:room]
    _record(connection, won)
    return [case.case_pk for case, _ in won]


def draw_for_trust(connection: Connection, config: Config) -> None:
    """After new cases or votes have been decided. No label or rule draws, so undo stays exact."""
    allowance, last = config.memory.spot_checks_per_day, last_pk(connection, cases)
    drawn_through = load_state(connection).drawn_through or 0
    set_state(connection, draws_due=None)
    if not (allowance and config.memory.spot_check_rate and _is_worth_checking(connection)):
        return
    days = _newest_days(connection)
    today = _count(connection, decisions, days[0]) if days else 0
    if today > _BUSY_DAY and 0 < _GROWTH * (last - drawn_through) < today:
        return
    set_state(connection, drawn_through=last)
    records = measure_trust(connection, config)
    for day in days:
        # The newest day's allowance is paced by the day before, so that its evening has its share.
        share = (
            min(today / max(_count(connection, decisions, _eve(day)), 1) / 0.8, 1)
            if day == days[0]
            else 1
        )
        room = math.floor(allowance * share) - _count(connection, draws, day)
        if room > 0 or day in days[:2]:
            _fill(connection, config, records, decisions.c.day == day, room, day)


def draw_audit(connection: Connection, config: Config, last_case: int) -> int:
    """All at once, the checks that would earn trust up to that case. Returns how many wait."""
    records = measure_trust(connection, config)
    _fill(connection, config, records, decisions.c.case_pk <= last_case, last_case, None)
    return _waiting(connection, config).total()


def _fill(
    connection: Connection,
    config: Config,
    records: list[Trust],
    scope: ColumnElement[bool],
    room: int,
    day: str | None,
) -> None:
    theirs = scope & current_panel(connection, config, decisions.c.panel)
    pair = tuple(decisions.c["decided_by", "verdict"])
    counted = select(*pair, func.count()).where(theirs, _UNDRAWN).group_by(*pair)
    undrawn = {(source, verdict): n for source, verdict, n in rows_of(connection, counted)}
    waiting, order = _waiting(connection, config), earners(config, records, undrawn)
    allowance = config.memory.spot_checks_per_day
    # A last day with fewer checks would weigh each more, and so fall short.
    wanted = {
        source: (max(needed, allowance) if needed else math.ceil(_WATCH_SHARE * allowance))
        - waiting[source]
        for source, needed in order.items()
    }
    # With an attack among them now and then, being drawn does not give a verdict away.
    attacks = [
        source for source in order if source[1] != config.task.dismissal and wanted[source] > 0
    ]
    same_day = select(draws.c.case_pk).where(
        draws.c.day == day, draws.c.verdict != config.task.dismissal
    )
    decoy = Counter(attacks[: room > 1 and connection.scalar(same_day.limit(1)) is None])
    room -= decoy.total()
    for source in order:
        more = max(min(room, wanted[source] - decoy[source], undrawn[source] - decoy[source]), 0)
        room -= more
        columns = decisions.c["case_pk", "day", "ticket", "decided_by", "verdict", "panel"]
        query = select(*columns).where(theirs, _UNDRAWN, pair[0] == source[0], pair[1] == source[1])
        lowest = query.order_by(decisions.c.ticket).limit(more + decoy[source])
        won = [Undrawn(*row) for row in connection.execute(lowest)] if more + decoy[source] else []
        _record(connection, [(case, 1) for case in won])
        mark_cases_by(connection, Step.DECIDE, "case_pk", (case.case_pk for case in won))
        _reweigh(connection, scope, source, undrawn[source] - len(won))


def _reweigh(
    connection: Connection, scope: ColumnElement[bool], source: Source, undrawn: int
) -> None:
    """The checks of one source share its decisions among them."""
    within = select(decisions.c.case_pk).where(decisions.c.case_pk == draws.c.case_pk, scope)
    same = (
        within.correlate(draws).exists()
        & (draws.c.source == source[0])
        & (draws.c.verdict == source[1])
    )
    if drawn := connection.scalar(select(func.count()).where(same)):
        connection.execute(draws.update().where(same).values(weight=(drawn + undrawn) / drawn))


def _record(connection: Connection, won: Sequence[tuple[Undrawn, float]]) -> None:
    rows = [{**case._asdict(), "weight": weight} for case, weight in won]
    insert(connection, draws, [{k: v for k, v in row.items() if k != "ticket"} for row in rows])


def _waiting(connection: Connection, config: Config) -> Counter[Source]:
    query = select(*draws.c["source", "verdict"]).join(
        decisions, decisions.c.case_pk == draws.c.case_pk
    )
    unanswered = decisions.c.panel.is_not(None) & current_panel(connection, config, draws.c.panel)
    return Counter(
        (source, verdict) for source, verdict in rows_of(connection, query.where(unanswered))
    )


def _newest_days(connection: Connection) -> list[str]:
    """Newest first. A time in the future is a mistake, and starts no day."""
    days = [(datetime.now(UTC).date() + timedelta(days=2)).isoformat()]
    query = select(func.max(decisions.c.day))
    while len(days) <= _DAYS_BACK and (
        day := connection.scalar(query.where(decisions.c.day < days[-1]))
    ):
        days.append(day)
    return days[1:]


def _is_worth_checking(connection: Connection) -> bool:
    query = select(decisions.c.case_pk).where(
        decisions.c.status.in_(["provisional", "settled"]), decisions.c.decided_by != "analyst"
    )
    return connection.scalar(query.offset(WORTH_CHECKING - 1).limit(1)) is not None


def _eve(day: str) -> str:
    return (
        max(date.fromisoformat(day), date.min + timedelta(days=1)) - timedelta(days=1)
    ).isoformat()


def _count(connection: Connection, table: Table, day: str) -> int:
    return connection.scalar(select(func.count()).where(table.c.day == day)) or 0
