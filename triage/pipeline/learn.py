"""When the learner runs, and on how much. The model that it publishes is evidence too."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, String, cast, func, select

from triage.pipeline.pipeline import Pipeline
from triage.store import last_pk, load_state, set_state
from triage.store.changes import record_change
from triage.store.rules import count_versions
from triage.store.tables import (
    cases,
    decisions,
    groups,
    opinions,
    votes,
)
lazy from triage.pipeline.novelty import publish_novelty
lazy from triage.pipeline.opinions import Fitted

# With more voted cases than this, a refit takes seconds. It then waits until the labels have
# changed by a hundredth, and covers only new votes and the head of the queue until by a tenth.
_SMALL = 3000
_REFIT_AFTER, _REFIT_ALL_AFTER = 0.01, 0.1


# Where a rule has a say, the opinion has none.
_UNSCORED = (
    select(decisions.c.case_pk)
    .join(groups, groups.c.key == decisions.c.group_key)
    .where(decisions.c.voted, cast(groups.c.rules, String) == "[]")
    .where(~select(opinions.c.group_key).where(opinions.c.group_key == groups.c.key).exists())
    .limit(1)
)


def learn(pipeline: Pipeline) -> None:
    """Refit memory's opinion, flag novel cases, and put the queue in order."""
    if pipeline.hand_over():
        return
    pipeline.catch_up()
    with pipeline.database.reading() as connection:
        state, now = load_state(connection), _extent(connection)
        before = state.model or {}
        if all(before.get(name) == value for name, value in now.items()):
            return
        voted = select(decisions.c.case_pk).where(decisions.c.voted)
        any_voted = connection.scalar(voted.limit(1)) is not None
        large = bool(before) and connection.scalar(voted.offset(_SMALL).limit(1)) is not None
        labels = connection.scalar(select(func.count()).where(decisions.c.label_pk > 0)) or 0
        can_wait = (
            large
            and now["votes"] == before["votes"]
            and now["labels"] - before["labels"] <= _REFIT_AFTER * labels
            and (
                (now["cases"], now["rules"]) == (before["cases"], before["rules"])
                or connection.scalar(_UNSCORED) is None
            )
        )
    if can_wait:
        return
    whole = not large or now["labels"] - before["all at"] > _REFIT_ALL_AFTER * labels
    about = now | {"step": state.step, "all at": now["labels"] if whole else before["all at"]}
    if any_voted or before.get("voted"):
        fitted = Fitted(pipeline, None if whole else before["votes"])
        about["novelty"] = publish_novelty(pipeline, before.get("novelty", False))
        _publish(pipeline, about | {"voted": any_voted}, fitted.publish)
        pipeline.catch_up()
        fitted.order_queue()
    else:
        _publish(pipeline, about, lambda connection: None)


def _publish(
    pipeline: Pipeline, about: dict[str, Any], write: Callable[[Connection], None]
) -> None:
    with pipeline.giving_way() as connection:
        write(connection)
        set_state(connection, model=about)
        record_change(connection, "model")


def _extent(connection: Connection) -> dict[str, int]:
    """How much evidence there is. The model notes it, so that nothing is learned twice."""
    return {
        "cases": last_pk(connection, cases),
        "votes": last_pk(connection, votes),
        "rules": count_versions(connection),
        "labels": load_state(connection).label_changes,
    }
