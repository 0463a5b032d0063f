import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import PLANTED, planted_votes

from support import distinct, triage
from triage.committee.messages import steps_in
from triage.committee.parting import partings
from triage.committee.step_differences import Call, line_up
from triage.domain.steps import Trace
from triage.evaluation.report import render_report
from triage.evaluation.sheet import Said

VERDICTS = ("benign", "malicious")


def call(tool, result=None, **arguments):
    return {"tool": tool, "arguments": arguments, "result": result}


def first_finding(*runs):
    votes = [
        Said("agent", n, VERDICTS[letter == "m"], "", None, Trace(steps_in(steps)))
        for n, (letter, steps) in enumerate(runs, 1)
    ]
    found = partings(votes, VERDICTS)[0].findings[0]
    return found.sort, found.tool, found.field, found.sides


ASSET, LISTED = call("asset", "web"), call("lookup", {"status": "listed"}, ip="a")


def test_a_skipped_step_is_found_past_a_difference_that_does_not_separate():
    assert first_finding(
        ("m", [call("whois"), ASSET, LISTED, call("block")]),
        ("m", [ASSET, LISTED, call("block")]),
        ("b", [call("whois"), ASSET]),
    ) == (
        "tool",
        "lookup",
        None,
        {"benign": "not called (stops there)", "malicious": "called once"},
    )


def test_other_arguments_come_before_the_result_that_follows():
    other = call("lookup", {"status": "clean"}, ip="b")
    assert first_finding(("m", [LISTED]), ("b", [other]), ("m", [LISTED])) == (
        "arguments",
        "lookup",
        "ip",
        {"benign": "b", "malicious": "a"},
    )


def test_another_day_or_query_is_another_call():
    def search(found, **arguments):
        return [call("search", found, **arguments)]

    usual = ("m", search("hit", day="2026-03-02"))
    assert first_finding(usual, usual, ("b", search("none", day="2026-03-03")))[0] == "arguments"
    queries = [
        (v, search(v, sql=f"select * from logins where user = 'eve' and days < {n}"))
        for n, v in enumerate("mmb")
    ]
    assert first_finding(*queries)[0] == "unexplained"
    same = search("none", among="benign")
    assert first_finding(("m", same), ("m", same), ("b", same))[0] == "judgement"


def test_a_score_that_no_two_runs_share_separates_at_a_cut():
    runs = [(v, [call("risk", {"score": n})]) for v, n in zip("bbmm", (9, 31, 55, 80), strict=True)]
    sides = {"benign": "9 | 31", "malicious": "55 | 80"}
    assert first_finding(*runs) == ("result", "risk", "score", sides)


def test_noise_order_prose_and_the_verdict_itself_are_no_evidence():
    def run(n, verdict):
        steps = [
            call(
                "lookup",
                {"at": f"2026-03-02T09:00:0{n}Z", "latency_ms": n, "tags": [n % 2, 1 - n % 2]},
            ),
            call("think", thought=f"let me think about this alert for the {n}th time now"),
        ]
        return verdict[0], [*steps[:: 1 if n % 2 else -1], call("answer", text=f"It is {verdict}.")]

    assert first_finding(run(1, "benign"), run(2, "malicious"), run(3, "benign"))[0] == "judgement"


def test_runs_that_were_cut_short_are_not_said_to_have_had_the_same_evidence():
    votes = [Said("a", 1, v, "", None, Trace(steps_in([ASSET]), None, 5)) for v in VERDICTS]
    assert partings(votes, VERDICTS)[0].findings[0].sort == "unexplained"


@given(st.lists(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("xy"))), min_size=1))
def test_lining_up_keeps_every_step_in_order_and_one_tool_to_a_row(given_runs):
    runs = [[Call(tool, (("", value),), ()) for tool, value in run] for run in given_runs]
    rows = line_up(runs)
    for number, run in enumerate(runs):
        assert [row[number] for row in rows if row[number] is not None] == [*range(len(run))]
    for row in rows:
        assert len({runs[n][place].tool for n, place in enumerate(row) if place is not None}) == 1


def causes(workspace, cause, seed, **options):
    summary = workspace.evaluate(distinct(40), votes=planted_votes(cause, seed, **options)).summary
    return [(found["sort"], found["tool"]) for found in summary["causes"]]


@pytest.mark.parametrize("cause", PLANTED)
def test_a_planted_cause_comes_first(open_workspace, cause):
    workspace = open_workspace()
    assert sum(causes(workspace, cause, seed)[:1] == [PLANTED[cause]] for seed in range(10)) >= 9


def test_with_no_cause_none_is_claimed(open_workspace):
    workspace = open_workspace()
    assert sum(bool(causes(workspace, "none", seed)) for seed in range(20)) <= 1


def test_the_report_opens_with_the_cause_and_shows_it_in_each_case(open_workspace):
    evaluation = open_workspace().evaluate(distinct(40), votes=planted_votes("unsteady tool", 0))
    page, headline = (
        render_report(evaluation, []),
        "Another result from the same call of reputation",
    )
    assert page.index(headline) < page.index("Consistency")
    assert page.count(f"<b>{headline}</b>") == evaluation.summary["flipping_cases"]


def test_a_stored_case_shows_where_its_runs_part_until_it_is_pruned(workspace):
    timeout = call("lookup", {"status": "timeout", "password": "hunter2-Xy9"}, ip="a")
    rows = [
        {"id": "c0", "model": "agent", "verdict": verdict, "steps": [ASSET, step], "cost": 0.5}
        | {"rationale": "I used hunter2-Xy9." * (step is timeout)}
        for verdict, step in (("malicious", LISTED), ("benign", timeout), ("malicious", LISTED))
    ]
    workspace.add([*distinct(1), {"id": "old", "time": "2001-01-01T00:00:00Z", "title": "Old"}])
    workspace.run(votes=rows)
    workspace.run(votes=rows)
    assert workspace.prune(365, waiting=True).deleted == 1
    found = workspace.show("c0")
    assert (len(found.votes), found.earlier_votes) == (3, [])
    assert (found.partings[0].findings[0].tool, found.partings[0].findings[0].step) == ("lookup", 2)
    assert "same call of lookup" in triage(workspace.folder, "show", "c0").stdout
    shown = triage(workspace.folder, "show", "c0", "--json").stdout
    assert json.loads(shown)["votes"][0]["trace"]["steps"][0]["tool"] == "asset"
    assert "hunter2" not in shown
