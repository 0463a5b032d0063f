"""Drift over the store: a recent window against the one before it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np
from scipy.special import betaincinv
from sqlalchemy import Connection, func, select

from memory import drift
from memory.drift import BLOCKS, UNTESTED, Change
from memory.embedding import distinctive
from memory.features import tf_idf
from memory.scorers import Floats
from memory.terms import terms_of
from triage.domain.config import Config
from triage.domain.trust import Doubt, error_bound
from triage.pipeline.decide import watching
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.precedents import load_patterns
from triage.pipeline.trust import (
    blind_checks,
    measure_trust,
    replay_errors,
    set_doubt,
    standing_replays,
)
from triage.store import Row, among, load_state, rows_of
from triage.store.cases import load_cases
from triage.store.decisions import load_decisions
from triage.store.rules import current_rules
from triage.store.tables import decisions, groups, patterns

_DAY, _REFERENCE_WINDOWS = 86_400.0, 4
_SAMPLED_PER_BLOCK, _LABELS_PER_BLOCK, _SAMPLED_TODAY, _NAMED = 250, 120, 2000, 10
# It takes more recent cases than this to move the window, or to end a doubt.
_STRAYS = 20
_CHECKS_TO_END = 20
_TITLE = "title = "


@dataclass(frozen=True)
class Window:
    start: datetime
    end: datetime
    cases: int


@dataclass(frozen=True)
class ErrorToday:
    """One source's error on the recent window, from spot checks weighted to resemble it."""

    source: str
    verdict: str
    cases: int
    checks: int
    effective_checks: float
    error: float | None
    low: float
    high: float
    """Each end holds with 95% confidence."""


@dataclass(frozen=True)
class Drift:
    alarm: bool = False
    recent: Window | None = None
    reference: Window | None = None
    inputs: Change = UNTESTED
    verdict_mix: Change = UNTESTED
    labelling: Change = UNTESTED
    stale_precedents: list[str] = field(default_factory=list)
    stale_rules: list[str] = field(default_factory=list)
    errors: list[ErrorToday] = field(default_factory=list)
    unsettled: int = 0
    """Decisions that this returned to `provisional`."""
    note: str | None = None

    @property
    def changes(self) -> dict[str, Change]:
        return {
            "Inputs": self.inputs,
            "Mix of verdicts": self.verdict_mix,
            "Labels on similar cases": self.labelling,
        }


def examine_drift(pipeline: Pipeline, days: float | None = None) -> Drift:
    """With other `days` than the configured ones, it can raise a doubt but not end one."""
    config = pipeline.config
    pipeline.finish_backlog()
    with pipeline.database.reading() as connection:
        rows, start = _windows(connection, days, config.memory.drift_days)
        times = np.array([row.moment for row in rows])
        recent = times >= start
        if recent.all():
            return Drift(note="There is nothing to compare: drift needs cases from two windows.")
        blocks = drift.blocks_of(times, recent, [row.pattern for row in rows])
        # An hour, where the window is a week.
        damped = _damped(rows, max(float(times.max() - start), 1) / (7 * 24))
        sample, weights = _sample(damped.copy(), blocks)
        terms = _terms(connection, [rows[place] for place in sample])
        inputs = drift.shares_changed(terms, weights, blocks[sample])
        labelling, stale = _labelling(connection, pipeline, rows, blocks)
        today = [row for row, is_recent in zip(rows, recent, strict=True) if is_recent]
        errors, checked_titles = _errors_today(connection, config, today)
        found = Drift(
            recent=_window(times[recent]),
            reference=_window(times[~recent]),
            inputs=replace(inputs, moved=_most_telling(inputs.moved)),
            verdict_mix=_verdict_mix(rows, damped, blocks),
            labelling=labelling,
            stale_precedents=[d.id for d in load_decisions(connection, stale).values()],
            stale_rules=_stale_rules(connection, rows, recent.tolist()),
            errors=errors,
        )
        doubt = _doubt(connection, config, found, inputs, checked_titles, start)
    with pipeline.writing() as connection:
        may_end = days is None and len(today) > _STRAYS and _was_checked(connection, config)
        set_doubt(connection, doubt, keep_others=not may_end)
    with watching() as moved:
        pipeline.finish_backlog()
    unsettled = sum(old.status == "settled" != now.status for old, now in moved.values())
    alarm = any(change.changed for change in found.changes.values())
    return replace(found, alarm=alarm, unsettled=unsettled)


def _was_checked(connection: Connection, config: Config) -> bool:
    """Whether blind checks have covered the standing doubt. Time alone ends none."""
    doubt = Doubt(**load_state(connection).doubt or {})
    since = [
        c
        for c in blind_checks(connection, config)
        if c.given_at.timestamp() > (doubt.raised_at or 0)
    ]
    query = select(patterns.c.title).join(decisions, decisions.c.pattern == patterns.c.key)
    right = [check for check in since if not check.wrong]
    titles = set(
        connection.scalars(query.where(among(decisions.c.case_pk, (c.case_pk for c in right))))
    )
    return titles >= {*doubt.titles} and (not doubt.sources or len(right) >= _CHECKS_TO_END)


def _windows(connection: Connection, days: float | None, usual: float) -> tuple[list[Row], float]:
    moment = decisions.c.moment
    # A few wrong times must not move the windows: those in the future, and the very newest.
    credible = select(moment).where(moment <= decisions.c.added + _DAY)
    newest_first = connection.scalars(credible.order_by(moment.desc()).limit(_STRAYS + 1)).all()
    if not newest_first:
        return [], 0
    oldest = connection.scalar(select(func.min(moment))) or 0
    newest = next(t for t in newest_first if t - newest_first[-1] <= (days or usual) * _DAY)
    length = (days or usual) * _DAY
    if days is None and newest - oldest < 1.5 * length:
        length = (newest - oldest) / (1 + _REFERENCE_WINDOWS)
    start = newest - length
    end = connection.scalar(select(func.max(moment)).where(moment < start)) or start
    query = (
        select(*decisions.c["case_pk", "pattern", "moment", "verdict", "decided_by", "group_key"])
        .add_columns(patterns.c.title)
        .join(patterns, patterns.c.key == decisions.c.pattern)
        .where(moment.between(end - _REFERENCE_WINDOWS * length, newest))
        .order_by(decisions.c.case_pk)
    )
    return list(connection.execute(query)), start


def _window(times: Floats) -> Window:
    start, end = (datetime.fromtimestamp(float(time), UTC) for time in (times.min(), times.max()))
    return Window(start, end, len(times))


def _damped(rows: Sequence[Row], hour: float) -> Floats:
    """A weight for each case, by which a flood of one kind counts as little more than one."""
    floods = [(row.moment // hour, row.title or row.pattern) for row in rows]
    sizes = Counter(floods)
    return np.array([sizes[flood] ** -0.85 for flood in floods])


def _sample(weights: Floats, blocks: drift.Ints) -> tuple[list[int], Floats]:
    """The cases whose fields are read, and their weights."""
    rng = np.random.default_rng(0)
    chosen: list[int] = []
    for block in np.unique(blocks):
        places = np.flatnonzero(blocks == block)
        if len(places) > _SAMPLED_PER_BLOCK:
            total = float(weights[places].sum())
            places = rng.choice(places, _SAMPLED_PER_BLOCK, p=weights[places] / total)
            weights[places] = min(total / _SAMPLED_PER_BLOCK, 1)
        chosen += places.tolist()
    return chosen, weights[chosen]


def _terms(connection: Connection, rows: Sequence[Row]) -> list[set[str]]:
    one_of_each = {row.pattern: row.case_pk for row in rows}
    cases = load_cases(connection, list(one_of_each.values()))
    terms = {key: terms_of(cases[pk].title, cases[pk].fields) for key, pk in one_of_each.items()}
    return [terms[row.pattern] for row in rows]


def _most_telling(moved: list[drift.ShareChange]) -> list[drift.ShareChange]:
    """Alert types first; then fields, but not the many that only move along with one of those."""
    kept: dict[tuple[object, ...], drift.ShareChange] = {}
    for move in sorted(moved, key=lambda move: not move.name.startswith(_TITLE)):
        kept.setdefault((round(move.before, 3), round(move.now, 3)), move)
        if move.name.startswith(_TITLE) and move not in kept.values():
            kept[move.name,] = move
    titles = [move for move in kept.values() if move.name.startswith(_TITLE)]
    return titles[:_NAMED] + list(kept.values())[len(titles) :][:_NAMED]


def _verdict_mix(rows: Sequence[Row], weights: Floats, blocks: drift.Ints) -> Change:
    places = [place for place, row in enumerate(rows) if row.verdict]
    verdicts = [(rows[place].verdict,) for place in places]
    return drift.shares_changed(verdicts, weights[places], blocks[places])


def _labelling(
    connection: Connection, pipeline: Pipeline, rows: Sequence[Row], blocks: drift.Ints
) -> tuple[Change, list[int]]:
    by_block: dict[int, dict[tuple[str, str], Row]] = defaultdict(dict)
    for row, block in zip(rows, blocks.tolist(), strict=True):
        if row.decided_by == "analyst":
            by_block[block][row.pattern, row.verdict] = row
    chosen = [
        (block, found[key])
        for block, found in by_block.items()
        for key in sorted(found)[:_LABELS_PER_BLOCK]
    ]
    if len(chosen) < BLOCKS:
        return UNTESTED, []
    keys = [row.pattern for _, row in chosen]
    stored = load_patterns(connection, keys)
    words = tf_idf([stored[key].words for key in keys]).astype(np.float32)
    similarity = (words @ words.T).toarray()
    if not any(row.title for _, row in chosen):
        # Free text says the same in other words.
        vectors = distinctive(pipeline.retrieval.vectors(keys))
        similarity = np.maximum(similarity, vectors @ vectors.T)
    verdicts = np.array([pipeline.config.task.verdicts.index(row.verdict) for _, row in chosen])
    titles, places = [row.title for _, row in chosen], np.array([block for block, _ in chosen])
    change, stale = drift.labelling_changed(similarity, verdicts, titles, places)
    return change, [chosen[place][1].case_pk for place in stale]


def _stale_rules(connection: Connection, rows: Sequence[Row], recent: list[bool]) -> list[str]:
    rules = {
        n: rule for n, rule in current_rules(connection).items() if rule.in_force and rule.when
    }
    keys = {row.group_key for row in rows} if rules else ()
    query = select(*groups.c["key", "rules"]).where(among(groups.c.key, keys))
    matching = dict(rows_of(connection, query))
    matched: Counter[tuple[int, bool]] = Counter()
    overruled: Counter[int] = Counter()
    for row, is_recent in zip(rows, recent, strict=True):
        for number in rules.keys() & matching.get(row.group_key, ()):
            matched[number, is_recent] += 1
            against = rules[number].verdict not in (None, row.verdict)
            overruled[number] += is_recent and against and row.decided_by == "analyst"
    odds = sum(recent) / (len(recent) - sum(recent))
    return [
        f"Rule {n}: analysts overruled it in {overruled[n]} of its recent cases."
        if overruled[n]
        else f"Rule {n}: it matched {matched[n, False]} earlier cases, and no recent one."
        for n in rules
        # Where five matches were to be expected, none is no accident.
        if overruled[n] or (not matched[n, True] and matched[n, False] * odds >= 5)
    ]


def _errors_today(
    connection: Connection, config: Config, today: Sequence[Row]
) -> tuple[list[ErrorToday], set[str]]:
    """Also the titles that any check has had."""
    wrong: dict[tuple[str, str], dict[int, bool]] = defaultdict(dict)
    for replay in standing_replays(connection, config, "cases"):
        missed = {replay.cases[place] for place in replay_errors(connection, replay)}
        wrong[replay.source, replay.verdict] |= {pk: pk in missed for pk in replay.cases}
    for pk, source, verdict, mistaken, *_ in blind_checks(connection, config):
        wrong[source, verdict][pk] = mistaken
    query = select(*decisions.c["case_pk", "pattern"], patterns.c.title).join_from(
        decisions, patterns, patterns.c.key == decisions.c.pattern
    )
    checks: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for key, theirs in wrong.items():
        checks[key] += rows_of(
            connection,
            query.where(among(decisions.c.case_pk, theirs)).order_by(decisions.c.case_pk),
        )
    decided = defaultdict(list)
    for row in today:
        if row.decided_by not in (None, "analyst"):
            decided[row.decided_by, row.verdict].append(row)
    found = []
    for (source, verdict), rows in sorted(decided.items()):
        if not (checked := checks[source, verdict]):
            found.append(ErrorToday(source, verdict, len(rows), 0, 0, None, 0, 1))
            continue
        sample = _terms(connection, rows[:: len(rows) // _SAMPLED_TODAY + 1])
        checked = checked[:: len(checked) // _SAMPLED_TODAY + 1]
        weights = drift.importance(_terms(connection, checked), sample)
        error = float(
            np.average([wrong[source, verdict][row.case_pk] for row in checked], weights=weights)
        )
        size = float(weights.sum() ** 2 / np.square(weights).sum())
        low = float(betaincinv(error * size, size * (1 - error) + 1, 0.05)) if error else 0
        high = error_bound(error * size, size)
        found.append(ErrorToday(source, verdict, len(rows), len(checked), size, error, low, high))
    return found, {row.title for rows in checks.values() for row in rows}


def _doubt(
    connection: Connection,
    config: Config,
    found: Drift,
    inputs: Change,
    checked: set[str],
    since: float,
) -> Doubt:
    """The recent decisions for which the spot checks no longer speak."""
    limits = {(t.source, t.verdict): t.limit for t in measure_trust(connection, config)}
    titles = {move.name for move in found.labelling.moved}
    everything = found.labelling.changed and not titles
    risen = (m.name for m in inputs.moved if m.now > m.before and m.name.startswith(_TITLE))
    titles |= {name.removeprefix(_TITLE) for name in risen} - checked
    sources = [
        f"{e.source} {e.verdict}"
        for e in found.errors
        if everything or (inputs.changed and e.high >= limits.get((e.source, e.verdict), 0))
    ]
    return Doubt(since, sources, sorted(titles))
