"""Looks for drift unasked, while anything is settled on trust."""

import math
from datetime import UTC, datetime

from triage.pipeline.pipeline import Pipeline
from triage.store import last_pk, load_state, set_state
from triage.store.tables import cases
lazy from triage.insight.drift import examine_drift


def watch_for_drift(pipeline: Pipeline) -> None:
    """Every hour, or sooner after many cases or labels."""
    with pipeline.database.reading() as connection:
        state, count = load_state(connection), last_pk(connection, cases)
    due = f"{datetime.now(UTC):%F %H} {int(math.log1p(count) * 20)} {state.label_changes // 20}"
    if state.trusted and state.drift_watched != due:
        examine_drift(pipeline)
        with pipeline.writing() as connection:
            set_state(connection, drift_watched=due)
