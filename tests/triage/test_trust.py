import io
import os

import numpy as np
import pytest

from support import alert, contents, decided, triage, votes
from triage.committee.identity import panel_of
from triage.domain.config import Config
from triage.domain.member_config import MemberConfig
from triage.domain.track_record import TrackRecord
from triage.domain.trust import error_bound
from triage.review.export import write_decisions

EVERY_CASE = (
    "[memory]\nspot_check_rate = 1\nspot_checks_per_day = 20\nmax_error = 0.3\nmax_missed = 0.2\n"
)


def day_of_cases(day, count=60):
    return [
        alert(100 * day + n, f"Kind {day} {n}", minutes=1440 * day + n, user=f"u{n}", host=f"h{n}")
        for n in range(count)
    ]


def work_a_day(workspace, day, verdict, truth=None):
    cases = day_of_cases(day)
    workspace.add(cases)
    workspace.run(votes=votes(cases, verdict, verdict))
    for item in workspace.queue("spot-check"):
        workspace.label(item.ref, truth or verdict, learn=False)


def statuses(workspace, verdict):
    return {
        d.status
        for d in workspace.decisions()
        if d.decided_by == "committee" and d.verdict == verdict
    }


def test_the_bounds():
    assert error_bound(5, 100) == pytest.approx(0.10225, abs=1e-5)
    assert error_bound(0, 0) == error_bound(3, 3) == 1
    assert (TrackRecord(0.01).checks_needed, TrackRecord(0.05).checks_needed) == (324, 64)


def test_a_source_just_over_the_limit_is_seldom_ever_trusted():
    ever = 0
    for errors in np.random.default_rng(0).random((300, 200)) < 0.205:
        record = TrackRecord(0.2)
        ever += any(record.add(bool(wrong)) or record.is_under_limit for wrong in errors)
    assert ever <= 0.05 * 300


def test_a_check_counts_for_the_decisions_that_it_stands_for():
    even, flooded = TrackRecord(0.01), TrackRecord(0.01)
    for record, weight in ((even, 5), (flooded, 500)):
        record.add(False, weight, count=19)
        record.add(True, weight)
        record.add(False, 5, count=1000)
    assert (even.is_under_limit, flooded.is_under_limit, flooded.bound > 0.03) == (
        True,
        False,
        True,
    )


def test_a_long_good_record_does_not_hide_a_source_that_has_gone_bad():
    record = TrackRecord(0.01)
    record.add(False, count=100_000)
    for _ in range(3):
        assert record.is_under_limit
        record.add(True)
    assert (record.is_under_limit, record.checks_needed) == (False, 324)


def test_spot_checks_are_few_blind_and_outside_the_queue(open_workspace):
    workspace = open_workspace(EVERY_CASE)
    cases = day_of_cases(0, 99) + day_of_cases(1, 99)
    workspace.add(cases)
    workspace.run(votes=votes(cases, "b", "b"))
    checks = workspace.queue("spot-check")
    assert 20 < len(checks) <= 40
    assert workspace.queue() == []
    shown = workspace.show(checks[0].id)
    assert (checks[0].verdict, shown.decision.verdict, shown.votes) == (None, None, [])
    assert decided(workspace)[checks[0].id].verdict == "benign"


def test_trust_is_earned_by_verdict_and_lost_by_errors(any_database, open_workspace):
    workspace = open_workspace(EVERY_CASE)
    work_a_day(workspace, 0, "benign")
    assert workspace.trust()[0].bound < 0.2
    assert statuses(workspace, "benign") == {"provisional"}, "it was never seen to catch an attack"
    work_a_day(workspace, 1, "malicious")
    assert statuses(workspace, "benign") == statuses(workspace, "malicious") == {"settled"}
    work_a_day(workspace, 2, "benign", truth="malicious")
    assert (statuses(workspace, "benign"), statuses(workspace, "malicious")) == (
        {"provisional"},
        {"settled"},
    )


def test_chosen_labels_earn_nothing(open_workspace):
    workspace = open_workspace(EVERY_CASE)
    cases = day_of_cases(0)
    workspace.add(cases)
    workspace.run(votes=votes(cases, "m", "m"))
    workspace.feedback.import_file(
        [{"id": d.id, "verdict": d.verdict} for d in workspace.decisions() if d.lane is None]
    )
    assert workspace.trust() == []


@pytest.mark.parametrize(
    "change", ['[task]\ninstructions = "Be stricter."\n', '[[committee]]\nmodel = "openai/other"\n']
)
def test_a_changed_task_or_committee_starts_again(open_workspace, change):
    work_a_day(workspace := open_workspace(EVERY_CASE), 0, "malicious")
    assert statuses(workspace, "malicious") == {"settled"}
    changed = open_workspace(EVERY_CASE + change)
    assert (statuses(changed, "malicious"), "differs" in changed.config_notice) == (
        {"settled"},
        True,
    )
    changed.recall()
    assert (statuses(changed, "malicious"), changed.config_notice) == ({"provisional"}, None)


def test_another_folder_on_a_shared_database_changes_nothing(
    any_database, open_workspace, tmp_path, monkeypatch
):
    url = os.environ.get("TRIAGE_DATABASE_URL") or f"sqlite:///{tmp_path}/shared.db"
    monkeypatch.setenv("TRIAGE_DATABASE_URL", url)
    work_a_day(workspace := open_workspace(EVERY_CASE), 0, "malicious")
    workspace.learn()
    before = contents(workspace)
    for command in (
        ["queue"],
        ["export"],
        ["trust"],
        ["zones"],
        ["rules", "test", "x", "--when", "user = u1", "--verdict", "FP"],
    ):
        assert "differs from the stored settings" in triage(tmp_path / "empty", *command).stderr
    assert contents(workspace) == before
    assert triage(tmp_path / "other", "init").returncode == 0
    for folder in ("empty", "other"):
        assert triage(tmp_path / folder, "label", "c1", "malicious").returncode == 0
    assert statuses(workspace, "malicious") == {"settled"}


def run_a_day(workspace, day, batches=1):
    cases = [
        {
            "id": f"{day}-{n}",
            "title": f"Kind {day} {n}",
            "time": f"2026-01-{day + 1:02}T{n // 7:02}:00Z",
        }
        for n in range(150)
    ]
    for part in np.array_split(cases, batches):
        workspace.add(list(part))
        workspace.run(
            votes=[v for c in part for v in votes([c], "m" if c["id"][-1] == "7" else "b")]
        )
    checks = [item.id for item in workspace.queue("spot-check")]
    workspace.feedback.import_file(
        [{"id": i, "verdict": "TP" if i[-1] == "7" else "FP"} for i in checks]
    )
    return checks


def test_the_whole_allowance_goes_to_dismissals_and_then_thins_out(any_database, open_workspace):
    workspace = open_workspace(
        "[memory]\nmax_missed = 0.1\nmax_error = 0.9\nnovelty_rate = 0.001\n"
    )
    first = run_a_day(workspace, 0)
    benign = workspace.trust()[0]
    assert (len(first), benign.checks, benign.checks_needed, benign.days_needed) == (20, 19, 12, 1)
    second = run_a_day(workspace, 1, batches=3)
    assert max(int(id.partition("-")[2]) for id in second) >= 50
    assert statuses(workspace, "benign") >= {"settled"}
    workspace.add([{"id": "next", "title": "Next", "time": "2026-01-03"}])
    workspace.run(votes=votes([{"id": "next"}], "b"))
    assert len(workspace.queue("spot-check")) < 5


@pytest.fixture
def drawn(open_workspace):
    workspace = open_workspace("[memory]\nspot_check_rate = 1\n")
    workspace.add(cases := day_of_cases(0, 4))
    workspace.run(votes=votes(cases[:1], "b") + votes(cases[1:], "m"))
    return workspace


def test_the_first_blind_answer_counts(drawn):
    drawn.review.undo(drawn.review.label(["c0"], "malicious").numbers)
    drawn.review.label(["c0"], "benign")
    assert [(t.checks, t.errors) for t in drawn.trust()] == [(1, 1)]


def test_who_was_shown_the_verdict_is_not_blind(drawn):
    out = io.StringIO()
    write_decisions(drawn.decisions(), "csv", drawn.config.task, out)
    assert "benign" not in out.getvalue() and "malicious" not in out.getvalue()
    drawn.acknowledge("c1", analyst="one")
    drawn.review.label(["c1", "c2"], "malicious", analyst="one")
    assert "c3" in [decision.id for decision in drawn.escalations()]
    drawn.review.label(["c3"], "malicious", analyst="other")
    assert drawn.trust()[0].checks == 1


@pytest.mark.parametrize(
    "command", [["sh", "-c", "python3 agent.py -v"], ["python3", "-m", "agent"], ["./agent.py"]]
)
def test_a_rewritten_agent_is_another_committee(tmp_path, command):
    committee, panels = [MemberConfig(command=command)], set()
    for script in ("print(1)", "print(2)"):
        (tmp_path / "agent.py").write_text(script)
        panels.add(panel_of(Config().task, committee, tmp_path))
    assert len(panels) == 2
