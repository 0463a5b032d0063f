"""Stores a replay's decisions as checks, which count toward trust."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, select

from triage.pipeline.trust import standing_replays, task_panel, use_panel
from triage.simulation.results import Replayed
from triage.store import among, last_pk, rows_of
from triage.store.cases import find_cases
from triage.store.changes import record_change
from triage.store.tables import cases, labels, replays
from triage.workspace import Workspace


def credit(
    home: Workspace, origin: int, panel: str, checks: Sequence[Replayed], refs: dict[str, str]
) -> None:
    """A case counts once for a source, however often and under whatever id it is brought."""
    with home.pipeline.changing() as connection:
        if panel != task_panel(home.config.task):
            use_panel(connection, panel)
        named = find_cases(connection, [refs[case.name] for case in checks if case.verdict])
        pks = {name: pk for name, pk in named.items() if isinstance(pk, int)}
        newest = last_pk(connection, labels)
        known = {
            (replay.source, content)
            for replay in standing_replays(connection, home.config, "cases")
            for content in _contents(connection, replay.cases).values()
        }
        contents, by_source = _contents(connection, pks.values()), defaultdict(list)
        for case in (case for case in checks if case.verdict):
            if (case.source, contents[pk := pks[refs[case.name]]]) not in known:
                by_source[case.source, case.verdict].append((pk, case.truth != case.verdict))
        for (source, verdict), found in by_source.items():
            row: dict[str, Any] = {
                "origin": origin,
                "source": source,
                "verdict": verdict,
                "panel": panel,
            }
            row |= {"label_pk": newest, "last_case": max(found)[0]}
            errors = [place for place, (_, wrong) in enumerate(found) if wrong]
            connection.execute(
                replays.insert(),
                row | {"checks": len(found), "errors": errors, "cases": [pk for pk, _ in found]},
            )
        record_change(connection, "replays")


def _contents(connection: Connection, case_pks: Iterable[int]) -> dict[int, str]:
    return dict(
        rows_of(
            connection, select(*cases.c["pk", "content_hash"]).where(among(cases.c.pk, case_pks))
        )
    )
