"""What each source of decisions has earned from blind checks, verdict by verdict."""

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from sqlalchemy import ColumnElement, Connection, func, select

from triage.committee.identity import recorded_panel
from triage.domain.config import Config
from triage.domain.task import Task
from triage.domain.track_record import TrackRecord
from triage.domain.trust import Doubt, Trust
from triage.store import Row, load_state, rows_of, set_state
from triage.store.backlog import Step, mark_cases
from triage.store.changes import record_change
from triage.store.decisions import census
from triage.store.tables import decisions, draws, imports, labels, replays

Source = tuple[str, str]
"""What decided, and its verdict."""
# Settling a dismissal lets the alert be closed. Settling an attack saves far less work.
_ESCALATION_WORTH = 0.05


def task_panel(task: Task) -> str:
    """Precedents ask no committee, so their trust outlasts a change of it."""
    return recorded_panel(task, ())


def current_panel(
    connection: Connection, config: Config, panel: ColumnElement[str]
) -> ColumnElement[bool]:
    return panel.in_([load_state(connection).panel or "", task_panel(config.task)])


def set_doubt(connection: Connection, doubt: Doubt, keep_others: bool) -> None:
    old = Doubt(**load_state(connection).doubt or {})
    stands = bool(old.sources or old.titles)
    if keep_others and stands:
        sources, titles = {*old.sources, *doubt.sources}, {*old.titles, *doubt.titles}
        doubt = Doubt(min(old.since, doubt.since), sorted(sources), sorted(titles))
    doubt = replace(doubt, raised_at=(stands and old.raised_at) or time.time())
    if doubt != old and (stands or doubt.sources or doubt.titles):
        set_state(connection, doubt=vars(doubt))
        record_change(connection, "trust")


def use_panel(connection: Connection, panel: str) -> None:
    """Trust holds for one task and committee only."""
    if panel != load_state(connection).panel:
        set_state(connection, panel=panel, panel_since=time.time())
        record_change(connection, "trust")


def blind_checks(connection: Connection, config: Config) -> list[Row]:
    """Oldest first. A case's first answer is its check, even if that was then undone.

    A drawn dismissal that is labelled as an attack is an error, blind or not. It is the wrong ones
    that a twin's label or a related alert takes out of the lane, so the rest would look too good.
    """
    earlier = labels.alias()
    answered = select(earlier.c.pk).where(
        earlier.c.case_pk == labels.c.case_pk, earlier.c.pk < labels.c.pk
    )
    # A draw of an earlier release says nothing of what was drawn.
    source = func.coalesce(draws.c.source, labels.c.machine_source).label("source")
    said = func.coalesce(draws.c.verdict, labels.c.machine_verdict).label("said")
    panel, truth = func.coalesce(draws.c.panel, labels.c.panel), decisions.c.labelled_as
    wrong = (labels.c.verdict != said) | (func.coalesce(truth, said) != said)
    blind = labels.c.spot_check & (wrong | truth.is_not(None))
    missed = (draws.c.verdict == config.task.dismissal) & (truth != draws.c.verdict)
    query = (
        select(labels.c.case_pk, source, said, wrong.label("wrong"))
        .add_columns(draws.c.weight, labels.c.given_at)
        .join_from(draws, labels, labels.c.case_pk == draws.c.case_pk)
        .join(decisions, decisions.c.case_pk == draws.c.case_pk)
        .where(current_panel(connection, config, panel), ~answered.exists(), blind | missed)
    )
    return list(rows_of(connection, query.order_by(labels.c.pk)))


def standing_replays(connection: Connection, config: Config, *columns: str) -> list[Row]:
    query = select(
        *replays.c[("pk", "source", "verdict", "errors", "label_pk", "last_case", *columns)]
    ).join(imports, imports.c.number == replays.c.origin)
    query = query.where(
        imports.c.undone_by.is_(None), current_panel(connection, config, replays.c.panel)
    )
    return list(rows_of(connection, query.order_by(replays.c.pk)))


def replay_errors(connection: Connection, replay: Row) -> list[int]:
    """The places of its errors, with those that later labels have shown."""
    query = select(decisions.c.case_pk).where(
        decisions.c.label_pk > replay.label_pk, decisions.c.labelled_as != replay.verdict
    )
    if not (corrected := {pk for pk in connection.scalars(query) if pk <= replay.last_case}):
        return list(replay.errors)
    pks = connection.execute(select(replays.c.cases).where(replays.c.pk == replay.pk)).scalar_one()
    return sorted({*replay.errors, *(place for place, pk in enumerate(pks) if pk in corrected)})


def _limit(config: Config, verdict: str) -> float:
    memory = config.memory
    return memory.max_missed if verdict == config.task.dismissal else memory.max_error


def measure_trust(connection: Connection, config: Config) -> list[Trust]:
    """A history comes before any spot check, whenever it was replayed."""
    records: dict[Source, TrackRecord] = {}
    replayed: Counter[Source] = Counter()
    dismissal = config.task.dismissal

    def record(source: str, verdict: str) -> TrackRecord:
        return records.setdefault((source, verdict), TrackRecord(_limit(config, verdict)))

    for replay in standing_replays(connection, config, "checks"):
        replayed[replay.source, replay.verdict] += replay.checks
        for before, place in pairwise([-1, *replay_errors(connection, replay), replay.checks]):
            record(replay.source, replay.verdict).add(False, count=place - before - 1)
            record(replay.source, replay.verdict).add(True, count=int(place < replay.checks))
    for _, source, verdict, wrong, weight, _ in blind_checks(connection, config):
        record(source, verdict).add(bool(wrong), weight or 1 / (config.memory.spot_check_rate or 1))
    caught = {
        s for (s, verdict), r in records.items() if verdict != dismissal and r.errors < r.checks
    }
    if {source for source, _ in records} - caught:
        caught |= _seen_to_catch(connection, config)
    found = []
    for (source, verdict), r in sorted(records.items()):
        trusted = r.is_under_limit and (verdict != dismissal or source in caught)
        earned = (trusted, replayed[source, verdict], r.checks_needed)
        found.append(Trust(source, verdict, r.checks, r.errors, r.bound, r.limit, *earned))
    return found


def _seen_to_catch(connection: Connection, config: Config) -> set[str]:
    """The sources that called something an attack, which an analyst confirmed."""
    dismissal = config.task.dismissal
    query = select(labels.c.machine_source).join(decisions, decisions.c.label_pk == labels.c.pk)
    query = query.where(labels.c.machine_verdict != dismissal, decisions.c.labelled_as != dismissal)
    return set(
        connection.scalars(
            query.where(current_panel(connection, config, labels.c.panel)).distinct()
        )
    )


def earners(
    config: Config, records: Sequence[Trust], volumes: Mapping[Source, int]
) -> dict[Source, int | None]:
    """The untrusted sources with the checks that each needs: most cases for a check first."""
    known = {(record.source, record.verdict): record for record in records}
    needs = {
        source: known[source].checks_needed
        if source in known
        else TrackRecord(_limit(config, source[1])).checks_needed
        for source in volumes
        if source not in known or not known[source].trusted
    }

    def worth(source: Source) -> float:
        value = volumes[source] * (1 if source[1] == config.task.dismissal else _ESCALATION_WORTH)
        return 0 if (needed := needs[source]) is None else value / max(needed, 1)

    return {source: needs[source] for source in sorted(needs, key=lambda s: (-worth(s), s))}


def trust_outlook(connection: Connection, config: Config) -> list[Trust]:
    """With the days that each source still needs."""
    records, decided = measure_trust(connection, config), census(connection).decided
    volumes = {(r.source, r.verdict): decided[r.source, r.verdict] for r in records}
    # One check a day goes to an attack.
    per_day = max(config.memory.spot_checks_per_day - 1, 1)
    running = config.memory.spot_checks_per_day and config.memory.spot_check_rate
    ahead, days = 0, dict[Source, int | None]()
    for source, needed in earners(config, records, volumes).items():
        ahead += needed or 0
        days[source] = math.ceil(ahead / per_day) if running and needed is not None else None
    return [replace(r, days_needed=days.get((r.source, r.verdict), 0)) for r in records]


def review_trust(connection: Connection, config: Config) -> None:
    """Mark the decisions of each source that has just won or lost trust."""
    now = {(t.source, t.verdict) for t in measure_trust(connection, config) if t.trusted}
    for source, verdict in now ^ set(map(tuple, load_state(connection).trusted or ())):
        theirs = (decisions.c.decided_by == source) & (decisions.c.verdict == verdict)
        mark_cases(connection, Step.DECIDE, theirs)
        set_state(connection, trusted=sorted(now))
