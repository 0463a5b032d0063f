"""The gray-zone map: where the committee splits and errs, and what would tell those cases apart."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection, select

from memory.conditions import quoted
from memory.separators import NOISE_WARNING, best_separator
from memory.terms import terms_of
from memory.zones import Cluster, cluster
from triage.domain.case import Case
from triage.domain.related import Related
from triage.domain.vote import Tally
from triage.pipeline.pipeline import Pipeline
from triage.store import Row, among
from triage.store.cases import load_cases
from triage.store.tables import decisions, groups, labels
from triage.store.votes import load_rounds

_SAMPLED, _LABELS_COMPARED, _MAX_TITLES = 2500, 300, 6


@dataclass(frozen=True)
class Suggestion:
    """A draft rule."""

    field: str
    text: str
    when: str
    verdict: str
    errors: int
    """Labels in the zone that this field gets wrong."""
    warning: str | None


@dataclass(frozen=True)
class Zone:
    name: str
    size: int
    """Estimated from a sample, in a large workspace."""
    split_rate: float | None
    error_rate: float | None
    """Of the machine's verdict, or else the votes' majority, on the labelled cases."""
    labels: dict[str, int]
    examples: list[str]
    x: float
    y: float
    suggestion: Suggestion | None = None
    finding: str | None = None
    recheck: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Member:
    case: Case
    row: Row
    votes: Tally
    weight: int


def map_zones(pipeline: Pipeline, count: int | None = None) -> list[Zone]:
    """Those with the most split cases first."""
    pipeline.finish_backlog()
    with pipeline.database.reading() as connection:
        members = [*_sample(connection, True), *_sample(connection, False)]
    if not members:
        return []
    found = cluster([terms_of(m.case.title, m.case.fields) for m in members], count)
    verdicts = pipeline.config.task.verdicts
    zones = [_zone(c, [members[row] for row in c.rows], verdicts) for c in found]
    return sorted(zones, key=lambda zone: (-zone.size * (zone.split_rate or 0), -zone.size))


def _sample(connection: Connection, labelled: bool) -> list[_Member]:
    which = decisions.c.label_pk.is_not(None) if labelled else decisions.c.label_pk.is_(None)
    pks = connection.scalars(select(decisions.c.case_pk).where(which).order_by("case_pk")).all()
    step = len(pks) // _SAMPLED + 1
    rows = connection.execute(
        select(*decisions.c["case_pk", "pattern", "group_key", "verdict", "decided_by"])
        .add_columns(groups.c.related, labels.c.machine_verdict)
        .select_from(decisions)
        .join(groups, groups.c.key == decisions.c.group_key)
        .outerjoin(labels, labels.c.pk == decisions.c.label_pk)
        .where(among(decisions.c.case_pk, pks[::step]))
        .order_by(decisions.c.case_pk)
    ).all()
    cases = load_cases(connection, [row.case_pk for row in rows])
    rounds = load_rounds(connection, {row.group_key for row in rows})
    return [
        _Member(cases[row.case_pk], row, rounds[row.group_key].first.tally, step) for row in rows
    ]


def _share(pairs: Sequence[tuple[bool, int]]) -> float | None:
    return sum(w for held, w in pairs if held) / sum(w for _, w in pairs) if pairs else None


def _zone(found: Cluster, members: list[_Member], verdicts: Sequence[str]) -> Zone:
    labelled = [m for m in members if m.row.decided_by == "analyst"]
    said = [
        (m, m.row.machine_verdict or m.votes.majority(verdicts))
        for m in labelled
        if m.row.machine_verdict or m.votes.verdicts
    ]
    counts = Counter(m.row.verdict for m in labelled)
    compared = sorted(labelled, key=lambda m: counts[m.row.verdict])
    half = _LABELS_COMPARED // 2
    compared = compared[:half] + compared[half:][-half:]
    suggestion = _suggest(compared) if len(counts) > 1 else None
    unexplained = len(counts) > 1 and (suggestion is None or suggestion.warning == NOISE_WARNING)
    finding, recheck = _unexplained(labelled, counts) if unexplained else (None, [])
    return Zone(
        "; ".join(found.terms) or "all cases",
        sum(m.weight for m in members),
        _share([(len({*m.votes.verdicts}) > 1, m.weight) for m in members if m.votes.verdicts]),
        _share([(verdict != m.row.verdict, 1) for m, verdict in said]),
        dict(counts),
        [m.case.id for m in members[:3]],
        found.x,
        found.y,
        suggestion,
        finding,
        recheck,
    )


def _suggest(labelled: list[_Member]) -> Suggestion | None:
    cases = [
        [
            *([("title", m.case.title)] if m.case.title else []),
            *m.case.fields,
            *(("related", Related(*alert).title) for alert in m.row.related),
        ]
        for m in labelled
    ]
    found = best_separator(cases, [m.row.verdict for m in labelled])
    if found is None:
        return None
    # The rule is kept to the alert types that it was seen to hold for.
    titles = sorted({quoted(labelled[row].case.title) or "" for row in found.rows})
    scoped = found.field != "title" and len(titles) <= _MAX_TITLES and not {"", '""'} & {*titles}
    when = f"title in ({', '.join(titles)}) and {found.test}" if scoped else found.test
    text = f"Where {found.test}, such a case is {found.verdict}."
    return Suggestion(found.field, text, when, found.verdict, found.errors, found.warning)


def _unexplained(labelled: list[_Member], counts: Counter[str]) -> tuple[str, list[str]]:
    twins = defaultdict(list)
    for member in labelled:
        twins[member.row.pattern].append(member)
    if torn := [
        m for same in twins.values() if len({m.row.verdict for m in same}) > 1 for m in same
    ]:
        finding = "The labels conflict: cases that differ only in noise have different ones."
    else:
        torn = [m for m in labelled if counts[m.row.verdict] == min(counts.values())]
        finding = "No one field separates the labels: information is missing, or they conflict."
    return finding, [m.case.id for m in sorted(torn, key=lambda m: counts[m.row.verdict])]
