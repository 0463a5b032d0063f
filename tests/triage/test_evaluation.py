import json

import numpy as np
import pytest
from scipy import stats

from support import Raw, alert, answer, distinct, label_all, triage, votes, write_lines
from triage import InputError
from triage.evaluation.gates import Gates
from triage.evaluation.report import render_report
from triage.evaluation.statistics import auroc, krippendorff_alpha, mcnemar, share


def recorded(table):
    """For each case, each member's runs as letters; `x` is a failed vote."""
    names = {"b": "benign", "m": "malicious", "x": None}
    return [
        {
            "id": f"c{n}",
            "model": member,
            "run": run,
            "verdict": names[letter],
            "rationale": "<script>x</script>",
        }
        for n, row in enumerate(table)
        for member, letters in zip("AB", row, strict=True)
        for run, letter in enumerate(letters, 1)
    ]


TABLE = [("bbb", "bbb"), ("bbm", "bbb"), ("mmm", "bbb"), ("mmx", "mmm")]
TRUTH = [
    {"id": f"c{n}", "verdict": verdict}
    for n, verdict in enumerate(["malicious", "benign", "benign", "malicious"])
]


def test_the_estimators_agree_with_references():
    wilson = stats.binomtest(27, 398).proportion_ci(method="wilson")
    assert (share(27, 398).low, share(27, 398).high) == pytest.approx(wilson)
    assert mcnemar(3, 14) == pytest.approx(stats.binomtest(3, 17).pvalue)
    assert mcnemar(0, 0) == 1
    # By hand: observed disagreement 2, expected (36 - 18) / 5.
    assert krippendorff_alpha(np.array([[2, 0], [1, 1], [0, 2]]), np.ones(3)) == pytest.approx(
        1 - 2 / 3.6
    )
    rows = np.array([[0.1, 0], [0.4, 0], [0.4, 1], [0.9, 1], [0.2, 1]])
    assert auroc(rows, np.ones(5)) == stats.mannwhitneyu(rows[2:, 0], rows[:2, 0]).statistic / 6


def test_flips_are_told_from_disagreement_between_members(workspace):
    summary = workspace.evaluate(distinct(4), votes=recorded(TABLE), truth=TRUTH).summary
    expected = {
        "cases": 4,
        "split_rate": 0.5,
        "flip_rate": 0.25,
        "member_disagreements": 1,
        "failed_votes": 1,
    }
    expected |= {
        "flip_ids": ["c1"],
        "accuracy": 0.5,
        "missed": 1,
        "false_alarms": 1,
        "cost": None,
        "confidence_auroc": None,
    }
    assert {name: summary[name] for name in expected} == expected
    first, second = summary["members"].values()
    assert (first["flips"], second["flips"], first["missed"], first["missed_sd"]) == (1, 0, 1, 0)
    assert first["false_alarms"] == pytest.approx(4 / 3)
    assert workspace.totals().cases == 0


def test_one_run_measures_no_flip_rate_and_misses_its_gate(workspace):
    summary = workspace.evaluate(distinct(2), votes=votes(distinct(2), "b", "m")).summary
    assert (summary["flip_rate"], summary["split_rate"]) == (None, 1)
    assert "could not be measured" in Gates(max_flip_rate=0.5).missed(summary)[0]


def test_an_agent_that_mostly_fails_passes_no_gate(workspace):
    summary = workspace.evaluate(
        distinct(2), votes=recorded([("bbb", "bbb"), ("xxx", "xxx")])
    ).summary
    assert "failed_rate is 0.5" in Gates(max_flip_rate=0.5).missed(summary)[0]


def test_a_live_evaluation_runs_in_full_and_reports_cost_and_confidence(
    any_database, open_workspace, server
):
    server.reply = lambda r: (
        answer("malicious", confidence=0.6)
        if "case-0-" in r.case and r.repeat
        else answer("benign", confidence=0.9)
    )
    workspace = open_workspace(server.member("openai/gpt-4o-mini"))
    truth = [{"id": f"c{n}", "verdict": "benign"} for n in range(4)]
    summary = workspace.evaluate(distinct(4), truth=truth).summary
    assert (len(server.requests), summary["input_tokens"], summary["flip_ids"]) == (
        12,
        12_000,
        ["c0"],
    )
    assert summary["cost"] == pytest.approx(12 * (1000 * 0.15 + 100 * 0.6) / 1e6)
    assert summary["disagreement_auroc"] == summary["confidence_auroc"] == 1
    assert workspace.evaluate(distinct(4), truth=truth).summary == summary
    assert len(server.requests) == 12
    assert workspace.evaluate(distinct(4), name="anew").work.calls == 12


def test_unanswered_calls_leave_it_incomplete_and_unclear_replies_do_not(open_workspace, server):
    server.reply = lambda request: Raw(503, {}) if "case-0-" in request.case else "no idea"
    workspace = open_workspace(server.member(retries=0))
    assert not workspace.evaluate(distinct(2)).summary["complete"]
    server.reply = lambda request: answer("benign")
    again = workspace.evaluate(distinct(2))
    assert (again.work.calls, again.summary["complete"], again.summary["failed_votes"]) == (
        3,
        True,
        3,
    )


def test_memory_is_compared_arm_by_arm_and_no_case_sees_its_own_label(open_workspace, server):
    workspace = open_workspace(server.member(runs=2))
    cases = [alert(n, user=f"user{n}") for n in range(8)]
    label_all(workspace, [*cases, cases[0] | {"id": "copy"}], "benign")
    workspace.rules.add("Backups fail sometimes.")
    server.reply = lambda r: answer(
        "benign" if "Labelled benign" in r.text or r.repeat else "malicious"
    )
    assert workspace.estimate_evaluation(cases, memory="compare").calls == 64
    arms = workspace.evaluate(cases, memory="compare").summary["arms"]
    assert {arm: arms[arm]["flip_rate"] for arm in arms} == {
        "none": 1,
        "rules": 1,
        "precedents": 0,
        "both": 0,
    }
    assert arms["both"]["comparison"]["measures"]["flip"]["change"] == "better"
    assert sum("Backups fail" in request.text for request in server.requests) == 32
    for request in server.requests:
        (user,) = (line for line in request.case.splitlines() if line.startswith("alert.user"))
        assert request.text.count(user) == 1


def test_two_evaluations_are_compared_case_by_case(workspace):
    workspace.evaluate(distinct(9), votes=recorded([("bbb", "bbb")] * 9), name="before")
    worse = recorded([("bbm", "bbb")] * 7 + [("mmm", "mmm")])
    summary = workspace.evaluate(distinct(8), votes=worse, name="after", against="before").summary
    found = workspace.compare_evaluations("before", 2)
    assert (found["cases"], found["measures"]["flip"]["p_value"]) == (8, pytest.approx(2 / 2**7))
    assert found["changed_verdicts"] == [{"id": "c7", "before": "benign", "after": "malicious"}]
    assert "flip cases rose from 0 to 7" in Gates(no_regression=True).missed(summary)[0]


def test_bad_input_is_refused_before_any_call(open_workspace, server):
    workspace = open_workspace(server.member())
    for cases, options in [
        ([*distinct(99), {"id": "c0", "title": "Other"}], {}),
        (distinct(1), {"truth": [{"id": "c0", "verdict": "maybe"}]}),
        (distinct(1), {"against": "nothing"}),
    ]:
        with pytest.raises(InputError):
            workspace.evaluate(cases, **options)
    assert server.requests == []


def test_the_report_is_inert_and_self_contained(workspace):
    cases = [
        case | {"title": '<img src="http://127.0.0.1/x">', "password": "hunter2"}
        for case in distinct(4)
    ]
    page = render_report(workspace.evaluate(cases, votes=recorded(TABLE)), [])
    assert "&lt;script&gt;x" in page
    assert not any(text in page for text in ("<script", "<img", "<link", "hunter2"))
    assert page.index("c1 · flips: A") < page.index("c2 · members disagree")


def test_gates_set_the_exit_status(tmp_path):
    cases, cast = (
        write_lines(tmp_path / "c.jsonl", distinct(4)),
        write_lines(tmp_path / "v.jsonl", recorded(TABLE)),
    )
    command = (
        tmp_path / "w",
        "eval",
        cases,
        "--votes",
        cast,
        "--report",
        tmp_path / "r.html",
        "--max-flip-rate",
    )
    assert triage(*command, "0.25").returncode == 0
    failed = triage(*command, "0.2", "--json")
    assert (failed.returncode, len(json.loads(failed.stdout)["missed_gates"])) == (1, 1)
    assert "Gate missed" in (tmp_path / "r.html").read_text()
    assert "25.0%" in triage(tmp_path / "w", "evals", "list").stdout
    assert "no clear change" in triage(tmp_path / "w", "evals", "compare", 1, 1).stdout


def test_a_recorded_verdict_beside_an_error_is_a_failed_vote(open_workspace):
    cast = votes(distinct(1), "b", "m")
    cast[0]["error"], cast[1]["error"] = "The tool timed out.", "none"
    assert open_workspace().evaluate(distinct(1), votes=cast).summary["failed_votes"] == 1


def test_the_report_shows_why_an_attack_was_missed_in_every_run(open_workspace):
    cast, truth = votes(distinct(1), "b", "b"), [{"id": "c0", "verdict": "malicious"}]
    page = render_report(open_workspace().evaluate(distinct(1), votes=cast, truth=truth), [])
    assert "I say b." in page.partition("Missed in every run")[2]
