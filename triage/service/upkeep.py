"""What a service does without being asked. `serve` does it all itself, and workers share it out."""

import time
from collections.abc import Collection

from sqlalchemy import func, inspect, select, text

from triage.admin.health import seconds_since_a_stop
from triage.pipeline import vote
from triage.store import Database, chunks, load_state, set_state
from triage.store.tables import labels, list_versions, rule_versions
from triage.workspace import Workspace

STALLED_SECONDS = 15
"""A worker that has been silent for this long is dead."""

_PAUSE_AFTER_STOP, _SWEEP_EVERY, _BATCH = 60, 300, 500
_RESTS = 3


def due_groups(workspace: Workspace) -> list[str]:
    """Recall what is new, and return the groups that the committee should be asked about."""
    workspace.recall()
    with workspace.database.reading() as connection:
        if not workspace.config.committee or seconds_since_a_stop(connection) < _PAUSE_AFTER_STOP:
            return []
        counts = (
            select(func.count()).select_from(table)
            for table in (labels, rule_versions, list_versions)
        )
        taught = "/".join(str(connection.scalar(count)) for count in counts)
        state = load_state(connection)
    # New labels and rules change the queue's prompts, and asking after each would be dear.
    if (
        sweep := taught != state.queue_swept
        and time.time() - (state.queue_swept_at or 0) > _SWEEP_EVERY
    ):
        with workspace.database.writing() as connection:
            set_state(connection, queue_swept=taught, queue_swept_at=time.time())
    return vote.due_groups(workspace.pipeline, with_queue=sweep)


def vote_on(workspace: Workspace, groups: Collection[str]) -> bool:
    """Run the committee on a batch. False if a member has had to stop."""
    with workspace.database.reading() as connection:
        if seconds_since_a_stop(connection) < _PAUSE_AFTER_STOP:
            return False
    runner = workspace.pipeline.runner()
    vote.consult_committee(workspace.pipeline, runner, only=groups)
    return not runner.work.stopped


def learn_when_rested(workspace: Workspace) -> None:
    """Under a steady stream there is always more to learn, so it gets a share of the time."""
    with workspace.database.reading() as connection:
        if (start := time.time()) < (load_state(connection).learn_again_at or 0):
            return
    workspace.learn()
    if (took := time.time() - start) > 0.5:
        with workspace.database.writing() as connection:
            set_state(connection, learn_again_at=time.time() + _RESTS * took)


def live_workers(database: Database) -> int:
    if database.sqlite:
        return 0
    with database.reading() as connection:
        if not inspect(connection).has_table("procrastinate_workers"):
            return 0
        beating = (
            "SELECT count(*) FROM procrastinate_workers "
            f"WHERE last_heartbeat > now() - interval '{STALLED_SECONDS} seconds'"
        )
        # Each process listens on two queues.
        return int(connection.scalar(text(beating)) + 1) // 2


def triage_new_cases(workspace: Workspace) -> None:
    if live_workers(workspace.database):
        return
    for batch in chunks(due_groups(workspace), _BATCH):
        if live_workers(workspace.database) or not vote_on(workspace, batch):
            break
    learn_when_rested(workspace)
