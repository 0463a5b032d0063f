import threading
import time
from collections import Counter
from itertools import pairwise

import pytest

from support import TRIAGE, Raw, answer, decided, distinct, eventually, quick_triage, triage
from triage.service import upkeep

on_postgresql = pytest.mark.parametrize("any_database", ["postgresql"], indirect=True)


def all_decided(workspace):
    return not workspace.totals().by_status["pending"]


def test_a_worker_needs_postgresql(tmp_path):
    done = triage(tmp_path, "worker")
    assert (done.returncode, "TRIAGE_DATABASE_URL" in done.stderr) == (2, True)


@on_postgresql
def test_workers_share_the_work_a_rate_limit_and_new_rules(
    any_database, open_workspace, server, start
):
    workspace = open_workspace(server.member(runs=1, concurrency=2, calls_per_minute=600))
    workers = [start(TRIAGE, "--workspace", workspace.folder, "worker") for _ in range(2)]
    eventually(lambda: upkeep.live_workers(workspace.database) == 2)
    workspace.add(distinct(40))
    eventually(lambda: all_decided(workspace))
    assert len({request.case for request in server.requests}) == len(server.requests) == 40
    # Each worker's first calls wait for the client library to load.
    times = sorted(request.at for request in server.requests)[8:]
    assert times[-1] - times[0] >= 0.1 * (len(times) - 4)
    workspace.rules.add("Be wary of detections.")
    workspace.add(distinct(41))
    eventually(lambda: all_decided(workspace))
    assert "Be wary of detections." in server.requests[-1].text
    workers[0].terminate()
    assert workers[0].wait(60) == 0


@on_postgresql
def test_a_dead_workers_batch_is_taken_over(any_database, open_workspace, server, start):
    workspace, killed = open_workspace(server.member(runs=1, concurrency=1)), threading.Event()
    server.reply = lambda request: (
        (len(server.requests) < 3 or killed.wait(120)) and answer("benign")
    )
    workspace.add(distinct(6))
    first = start(TRIAGE, "--workspace", workspace.folder, "worker")
    eventually(lambda: len(server.requests) == 3 and workspace.show("c1").votes)
    first.kill()
    killed.set()
    start(quick_triage(), "--workspace", workspace.folder, "worker")
    eventually(lambda: all_decided(workspace))
    assert [len(workspace.show(id).votes) for id in decided(workspace)] == [1] * 6
    assert len(server.requests) == 7


def test_two_runs_at_once_pay_for_each_call_once(any_database, open_workspace, server, start):
    workspace = open_workspace(server.member(runs=1, concurrency=2))
    server.reply = lambda request: time.sleep(0.2) or answer("benign")
    workspace.add(distinct(20))
    runs = [start(quick_triage(), "--workspace", workspace.folder, "run") for _ in range(2)]
    assert [run.wait(120) for run in runs] == [0, 0]
    assert set(Counter(request.case for request in server.requests).values()) == {1}


def test_a_service_waits_longer_after_each_failure(open_workspace, server, monkeypatch):
    workspace = open_workspace(server.member(runs=1))
    server.reply = lambda request: "I cannot say."
    workspace.add(distinct(1))
    for _ in range(3):
        upkeep.triage_new_cases(workspace)
    assert len(server.requests) == 1
    monkeypatch.setattr("triage.pipeline.vote.FIRST_RETRY", 0.05)
    eventually(lambda: upkeep.triage_new_cases(workspace) or len(server.requests) == 5)
    gaps = [later.at - earlier.at for earlier, later in pairwise(server.requests)]
    assert all(gap >= 0.1 * 2**n for n, gap in enumerate(gaps))


def test_a_service_does_not_hammer_a_member_that_had_to_stop(open_workspace, server):
    workspace = open_workspace(server.member(runs=1, concurrency=1))
    server.reply = lambda request: Raw(401, {})
    workspace.add(distinct(5))
    for _ in range(3):
        upkeep.triage_new_cases(workspace)
    assert (len(server.requests), "key was refused" in workspace.health().problems[0]) == (1, True)
