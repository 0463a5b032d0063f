"""The figures behind the console's plots, as rows."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from triage.domain.config import Config
from triage.domain.trust import Trust
from triage.domain.wording import counted, dollars
from triage.pipeline.trust import trust_outlook
from triage.store import last_pk, load_state, rows_of
from triage.store.decisions import Census, census
from triage.store.tables import ballots, cases, decisions, escalations, votes
from triage.store.votes import latest_votes

SAMPLED_BALLOTS = 4000
_POINTS, _PERIODS = 200, 24

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Headline:
    cases: int
    saved: int
    """Cases that have a verdict and took no analyst's label."""
    attacks: int
    attacks_by_machine: int
    dismissed: int
    """By a machine."""
    unchecked: int
    """Those of them whose source has had no spot check."""
    missed_at_most: int
    """Among the others, by each source's 95% bound."""
    calls: int
    cost: str


@dataclass(frozen=True)
class Overview:
    headline: Headline
    outcomes: Rows
    """`where`, `verdict`, `cases`."""
    splits: Rows
    """`time`, `split_rate`, `cases`: first rounds, by the time of the case."""
    members: Rows
    """`member`, `flip_rate`, `dissent_rate`, `failure_rate`."""
    payoff: Rows
    """`labels`, `resolved`: cases now decided by precedent or memory, by the labels before them."""
    costs: Rows
    """`day`, `member`, `calls`, `unpriced` calls, `dollars`."""
    trust: list[Trust]


def take_overview(connection: Connection, config: Config) -> Overview:
    counts, costs, trust = (
        census(connection),
        costs_by_day(connection),
        trust_outlook(connection, config),
    )
    return Overview(
        _headline(connection, config.task.dismissal, counts, costs, trust),
        _outcomes(counts),
        *_disagreement(connection),
        _payoff(connection),
        costs,
        trust,
    )


def _headline(
    connection: Connection, dismissal: str, counts: Census, costs: Rows, trust: list[Trust]
) -> Headline:
    by_machine = {key: count for key, count in counts.decided.items() if key[0] != "analyst"}
    dismissed = {source: n for (source, verdict), n in by_machine.items() if verdict == dismissal}
    bounds = {t.source: t.bound for t in trust if t.checks and t.verdict == dismissal}
    # An attack that waits in review has been caught too, if it was escalated.
    in_review = (
        select(func.count())
        .select_from(decisions)
        .where(
            decisions.c.status == "review",
            decisions.c.verdict != dismissal,
            select(escalations.c.case_pk)
            .where(escalations.c.case_pk == decisions.c.case_pk)
            .exists(),
        )
    )
    waiting = connection.scalar(in_review) or 0
    return Headline(
        counts.by_status.total(),
        sum(by_machine.values()),
        waiting + sum(n for (_, verdict), n in counts.decided.items() if verdict != dismissal),
        waiting + sum(by_machine.values()) - sum(dismissed.values()),
        sum(dismissed.values()),
        sum(count for source, count in dismissed.items() if source not in bounds),
        math.ceil(sum(count * bounds.get(source, 0) for source, count in dismissed.items())),
        sum(row["calls"] for row in costs),
        describe_cost(costs),
    )


def _outcomes(counts: Census) -> Rows:
    waiting = counts.waiting + Counter(pending=counts.by_status["pending"])
    found = {(where, "open"): count for where, count in waiting.items()} | counts.decided
    return [{"where": w, "verdict": v, "cases": count} for (w, v), count in found.items()]


def _disagreement(connection: Connection) -> tuple[Rows, Rows]:
    step = last_pk(connection, ballots) // SAMPLED_BALLOTS + 1
    query = select(ballots.c.pk, *cases.c["time", "added_at"]).join(cases)
    # A multiplier spreads the sample, so that it cannot fall in step with the data.
    sampled = query.where(ballots.c.follows.is_(None), ballots.c.pk * 7919 % 10007 % step == 0)
    moments = {pk: (time or added).timestamp() for pk, time, added in rows_of(connection, sampled)}
    start = min(moments.values(), default=0)
    span = (max(moments.values(), default=0) - start) / _PERIODS + 1
    periods: dict[float, list[bool]] = defaultdict(list)
    rates: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for pk, seats in latest_votes(connection, moments).items():
        said = Counter(vote.verdict for vote in seats.values() if vote.verdict)
        if said.total() > 1:
            periods[start + (moments[pk] - start) // span * span].append(len(said) > 1)
        by_member = defaultdict(list)
        for vote in seats.values():
            rates[vote.member]["failure_rate"].append(vote.verdict is None)
            if vote.verdict:
                by_member[vote.member].append(vote.verdict)
                rates[vote.member]["dissent_rate"].append(2 * said[vote.verdict] <= said.total())
        for member, verdicts in by_member.items():
            if len(verdicts) > 1:
                rates[member]["flip_rate"].append(len(set(verdicts)) > 1)
    splits = [
        {"time": datetime.fromtimestamp(t, UTC), "split_rate": sum(s) / len(s), "cases": len(s)}
        for t, s in sorted(periods.items())
    ]
    members = [
        {"member": member} | {name: sum(flags) / len(flags) for name, flags in found.items()}
        for member, found in sorted(rates.items())
    ]
    return splits, members


def _payoff(connection: Connection) -> Rows:
    first = connection.scalar(select(func.min(decisions.c.changed))) or 0
    span = load_state(connection).cursor - first
    period = ((decisions.c.changed - first) // (span // 50_000 + 1)).label("period")
    query = (
        select(period, decisions.c.decided_by, func.count())
        .where(decisions.c.decided_by.in_(["analyst", "precedent", "memory"]))
        # A spot check still waits, and is counted as that in the outcomes.
        .where(decisions.c.lane.is_(None))
        .group_by("period", decisions.c.decided_by)
        .order_by("period")
    )
    labels, resolved = 0, {0: 0}
    for _, source, count in rows_of(connection, query):
        if source == "analyst":
            resolved[labels + count] = resolved[labels]
            labels += count
        else:
            resolved[labels] += count
    points = [{"labels": spent, "resolved": count} for spent, count in resolved.items()]
    return points[:: -(len(points) // _POINTS + 1)][::-1] if labels else []


def costs_by_day(connection: Connection, *conditions: ColumnElement[bool]) -> Rows:
    day = func.date(votes.c.cast_at).label("day")
    query = (
        select(day, votes.c.member, func.count(), func.count(votes.c.cost), func.sum(votes.c.cost))
        .where(votes.c.seconds.is_not(None), *conditions)
        .group_by(day, votes.c.member)
    )
    return [
        {"day": str(d), "member": m, "calls": calls, "unpriced": calls - priced, "dollars": cost}
        for d, m, calls, priced, cost in rows_of(connection, query)
    ]


def describe_cost(costs: Rows) -> str:
    """Calls without a price do not hide what the others cost."""
    calls, unpriced = (sum(row[name] for row in costs) for name in ("calls", "unpriced"))
    known = dollars(sum(row["dollars"] or 0 for row in costs))
    if not unpriced:
        return known
    return (
        dollars(None) if unpriced == calls else f"{known}, and {counted(unpriced, 'unpriced call')}"
    )
