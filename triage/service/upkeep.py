"""What a service does without being asked. `serve` does it all itself, and workers share it out."""

import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sqlalchemy import inspect, text

from triage.admin.health import seconds_since_a_stop
from triage.domain.errors import InputError
from triage.pipeline import vote
from triage.service.live import file_version
from triage.store import Database, chunks, last_pk, load_state, set_state
from triage.store.rules import count_versions
from triage.store.service_state import load_value, store_value
from triage.store.tables import cases, labels
from triage.workspace import Workspace

STALLED_SECONDS = 15
"""A worker that has been silent for this long is dead."""

_PAUSE_AFTER_STOP, _SWEEP_EVERY, _BATCH = 60, 300, 500
_RESTS, _FILE_RESTS, _HOURLY = 3, 2, 3600
_DRIFT_GROWTH, _DRIFT_CASES = 1.25, 100
_base_files: dict[Path, tuple[tuple[int, ...], float]] = {}
"""The version last seen, and when to take it up."""


def due_groups(workspace: Workspace) -> list[str]:
    """Recall what is new, and return the groups that the committee should be asked about."""
    _follow_base_rules(workspace)
    workspace.recall()
    with workspace.database.reading() as connection:
        if not workspace.config.committee or seconds_since_a_stop(connection) < _PAUSE_AFTER_STOP:
            return []
        taught = f"{last_pk(connection, labels)}/{count_versions(connection)}"
        state = load_state(connection)
    # New labels and rules change the queue's prompts, and asking after each would be dear.
    if (
        sweep := taught != state.queue_swept
        and time.time() - (state.queue_swept_at or 0) > _SWEEP_EVERY
    ):
        with workspace.database.writing() as connection:
            set_state(connection, queue_swept=taught, queue_swept_at=time.time())
    return vote.due_groups(workspace.pipeline, with_queue=sweep)


def _follow_base_rules(workspace: Workspace) -> None:
    """Once the file has been left alone for a moment, as half of it would retire the other half."""
    if name := workspace.config.base_rules:
        path, now = workspace.folder / Path(name).expanduser(), time.time()
        version = file_version(path)
        seen, due = _base_files.get(path, (None, 0.0))
        if version != seen:
            _base_files[path] = version, now + _FILE_RESTS
        elif now > due:
            _base_files[path] = version, now + _HOURLY
            # `health` has what is wrong with a broken file.
            with suppress(InputError):
                workspace.sync_base_rules()


def _look_for_drift(workspace: Workspace) -> None:
    """Learning looks only while something is trusted, and keeps nothing for people to hear of."""
    if any("drift" in own.events for own in workspace.config.notify):
        with workspace.database.reading() as connection:
            last = load_value(connection, "drift")
            count = last_pk(connection, cases)
        grown = count > _DRIFT_GROWTH * last.get("cases", 0) + _DRIFT_CASES
        if count and (grown or time.time() - last.get("at", 0) > _HOURLY):
            changes = [
                f"{n}: {c.summary}" for n, c in workspace.drift().changes.items() if c.changed
            ]
            with workspace.database.writing() as connection:
                store_value(
                    connection, "drift", {"at": time.time(), "cases": count, "changes": changes}
                )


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
    _look_for_drift(workspace)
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
