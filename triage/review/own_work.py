"""What one analyst has done and left open, and the summary that hands it over."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby

from sqlalchemy import Connection, func, select

from triage.domain.decision import Decision, blinded
from triage.domain.task import Task
from triage.domain.wording import counted, inert
from triage.review.acknowledgements import Acknowledgement, list_acknowledgements
from triage.store import rows_of
from triage.store.decisions import census, load_decisions
from triage.store.tables import LABEL_STANDS, actions, decisions, labels

_MAX_LISTED = 50


@dataclass(frozen=True)
class OwnLabel:
    case: Decision
    verdict: str
    reason: str
    given_at: datetime


@dataclass(frozen=True)
class Parking:
    cases: list[Decision]
    note: str
    done_at: datetime


@dataclass(frozen=True)
class OwnWork:
    analyst: str
    since: datetime
    until: datetime
    labels: list[OwnLabel]
    """The newest on each case, newest first."""
    parked: list[Parking]
    """All that is still parked, however long ago."""
    acknowledged: list[Acknowledgement]
    escalations: int
    waiting: int
    """These two are the whole team's."""
    dismissal: str

    @property
    def summary(self) -> str:
        """Plain text, to paste into a chat or a ticket."""
        verdicts = Counter(label.verdict for label in self.labels)
        tally = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.most_common())
        lines = [
            f"Handover from {self.analyst}, {self.since:%Y-%m-%d %H:%M} to "
            f"{self.until:%Y-%m-%d %H:%M} UTC",
            f"Labelled {counted(len(self.labels), 'case')}{': ' * bool(tally)}{tally}.",
            f"Open for the team: {counted(self.escalations, 'escalation')}, and "
            f"{counted(self.waiting, 'case')} in the queues.",
        ]
        attacks = [label for label in self.labels if label.verdict != self.dismissal]
        sections = {
            "Attacks labelled": _label_lines(attacks),
            "Labels in conflict": _label_lines([x for x in self.labels if x.case.lane]),
            "Acknowledged": [_acknowledged_line(done) for done in self.acknowledged],
            "Parked": [f"{_named(parking.cases)}: {parking.note}" for parking in self.parked],
        }
        for heading, entries in sections.items():
            if entries:
                # One line each, so that a title cannot pass for a part of the summary.
                listed = [f"- {' '.join(entry.split())}" for entry in entries[:_MAX_LISTED]]
                more = [f"- and {len(entries) - _MAX_LISTED:,} more"] * (len(entries) > _MAX_LISTED)
                lines += ["", f"{heading}:", *listed, *more]
        return inert("\n".join(lines))


def _named(cases: list[Decision]) -> str:
    others = f" and {len(cases) - 1:,} more" if cases[1:] else ""
    return f"{cases[0].title[:120]} ({cases[0].id}{others})"


def _label_lines(given: list[OwnLabel]) -> list[str]:
    runs = groupby(given, lambda label: (label.case.title, label.verdict, label.reason))
    return [
        f"{_named([label.case for label in run])}: {verdict}. {reason}"
        for (_, verdict, reason), run in runs
    ]


def _acknowledged_line(done: Acknowledgement) -> str:
    incident = done.incident
    where = [", ".join(names[:5]) for names in incident.entities.values()]
    head = f"{incident.title[:120]} ({incident.lead.id}, {counted(incident.cases, 'case')})"
    return "; ".join([head, *where])


def own_work(connection: Connection, task: Task, analyst: str, hours: float) -> OwnWork:
    now, counts = datetime.now(UTC), census(connection)
    since = now - timedelta(hours=hours)
    own = (actions.c.analyst == analyst, actions.c.done_at >= since)
    return OwnWork(
        analyst,
        since,
        now,
        _labels(connection, analyst, since),
        _parked(connection, analyst),
        list_acknowledgements(connection, 2 * _MAX_LISTED, *own),
        counts.escalations,
        counts.waiting.total() - counts.waiting["parked"],
        task.dismissal,
    )


def _labels(connection: Connection, analyst: str, since: datetime) -> list[OwnLabel]:
    """Not those of imports, whose time is that of the import."""
    query = select(labels).where(
        labels.c.analyst == analyst, labels.c.given_at >= since, labels.c.origin.is_(None)
    )
    rows = rows_of(connection, query.where(LABEL_STANDS).order_by(labels.c.pk))
    newest = sorted({row.case_pk: row for row in rows}.values(), key=lambda row: -row.pk)
    found = load_decisions(connection, [row.case_pk for row in newest])
    return [OwnLabel(found[r.case_pk], r.verdict, r.reason, r.given_at) for r in newest]


def _parked(connection: Connection, analyst: str) -> list[Parking]:
    newest = (
        select(func.max(actions.c.pk))
        .join_from(actions, decisions, decisions.c.case_pk == actions.c.case_pk)
        .where(actions.c.sort == "parked", decisions.c.status == "review", decisions.c.parked)
        .group_by(actions.c.case_pk)
        .correlate(None)
    )
    query = select(actions).where(actions.c.pk.in_(newest), actions.c.analyst == analyst)
    rows = rows_of(connection, query.order_by(actions.c.done_at.desc(), actions.c.case_pk))
    found = load_decisions(connection, [row.case_pk for row in rows])
    return [
        Parking([blinded(found[row.case_pk]) for row in same], note, done_at)
        for (note, done_at), same in groupby(rows, lambda row: (row.note, row.done_at))
    ]
