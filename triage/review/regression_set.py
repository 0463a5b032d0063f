"""The labelled cases that machines found hard, in a form that `eval` reads back."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import func, select

from triage.committee.question import Shown
from triage.committee.secrets import mask_text
from triage.store import Database, chunks, rows_of
from triage.store.cases import load_cases
from triage.store.tables import cases, decisions, labels
from triage.store.votes import load_rounds

MARK = "hard_because"


def regression_set(database: Database, everything: bool = False) -> Iterator[dict[str, Any]]:
    """Credentials are masked, as such a file goes into a repository. Twins give one case."""
    query = (
        select(*decisions.c["case_pk", "group_key", "pattern"], cases.c.id)
        .add_columns(*labels.c["verdict", "analyst", "reason", "given_at", "machine_verdict"])
        .select_from(decisions)
        .join(cases)
        .join(labels, labels.c.pk == decisions.c.label_pk)
        # Where analysts conflict, there is no truth yet.
        .where(decisions.c.decided_by == "analyst", decisions.c.status == "settled")
        .order_by(decisions.c.case_pk)
    )
    labelled = query.subquery()
    shared = select(labelled.c.id).group_by(labelled.c.id).having(func.count() > 1)
    written: set[tuple[str, str]] = set()
    with database.reading() as connection:
        ambiguous = set(connection.scalars(shared))
        for chunk in chunks(rows_of(connection, query)):
            rounds = load_rounds(connection, {row.group_key or "" for row in chunk})
            chosen = []
            for row in chunk:
                why = _why_hard(row, set(rounds[row.group_key or ""].first.tally.verdicts))
                if everything or (why and (row.pattern, row.verdict) not in written):
                    written.add((row.pattern, row.verdict))
                    chosen.append((row, why))
            loaded = load_cases(connection, [row.case_pk for row, _ in chosen])
            for row, why in chosen:
                shown = Shown.of(case := loaded[row.case_pk])
                name = case.ref if case.id in ambiguous else case.id
                yield {
                    "id": name if shown.id == case.id else f"{shown.id} {row.case_pk}",
                    "verdict": row.verdict,
                    "reason": mask_text(row.reason, shown.secrets),
                    "analyst": row.analyst,
                    "labelled_at": row.given_at,
                    MARK: why,
                    "source": case.source,
                    "content_hash": case.content_hash,
                    **{name: getattr(shown, name) for name in ("title", "time", "content")},
                }


def _why_hard(label: Any, voted: set[str]) -> list[str]:
    reasons = {
        "the votes split": len(voted) > 1,
        "every vote was wrong": bool(voted) and label.verdict not in voted,
        "the analyst overruled its decision": label.machine_verdict not in (None, label.verdict),
    }
    return [reason for reason, holds in reasons.items() if holds]
