import pytest

from memory.drift import Change, ShareChange
from support import alert, answer, decided, distinct, free_port, rebuild, standings, triage, votes
from triage import InputError
from triage.insight.drift import Drift
from triage.insight.drift_wording import describe_drift
from triage.service.runs import name_committee


@pytest.mark.parametrize("keeps_the_first", [True, False])
def test_a_new_member_who_is_down_takes_no_case_out_of_the_queue(
    any_database, open_workspace, server, keeps_the_first
):
    server.reply = lambda request: answer(("benign", "malicious")[request.repeat % 2])
    first = server.member(runs=2)
    workspace = open_workspace(first)
    workspace.add(distinct(2))
    workspace.run()
    before = standings(workspace)
    assert len(workspace.queue()) == 2
    down = server.member("openai/down", base_url=f"http://127.0.0.1:{free_port()}/v1", retries=0)
    workspace = open_workspace(first * keeps_the_first + down)
    for step in (workspace.run, workspace.run, lambda: rebuild(workspace)):
        step()
        assert standings(workspace) == before
    workspace = open_workspace(first + server.member("openai/up", runs=2))
    workspace.run()
    assert {vote.member for vote in workspace.show("c0").votes} == {"openai/scripted", "openai/up"}


def test_a_failure_is_shown_until_its_cause_has_gone(open_workspace, server):
    def failing(workspace):
        return workspace.health().problems

    server.reply = lambda request: "I cannot say."
    workspace = open_workspace(server.member(runs=1))
    workspace.add(distinct(1))
    workspace.run()
    assert "openai/scripted" in failing(workspace)[0]
    assert failing(open_workspace(server.member("openai/another", runs=1))) == []
    workspace.label("c0", "benign")
    assert failing(workspace) == []
    workspace.run()
    assert workspace.health().problems == []


def test_the_console_names_only_a_first_committee(open_workspace, server):
    with pytest.raises(InputError, match="at least one"):
        name_committee(open_workspace(), " , ", "")
    with pytest.raises(InputError, match="changed in its"):
        name_committee(open_workspace(server.member()), "openai/other", server.url)


def test_the_figures_agree_with_the_bars_and_count_no_spot_check(open_workspace):
    workspace = open_workspace("[memory]\nspot_check_rate = 1\nspot_checks_per_day = 1")
    attacks, harmless = [alert(n) for n in range(10, 50)], distinct(6)
    workspace.add(attacks + harmless)
    workspace.run(votes=votes(attacks, "b", "m") + votes(harmless, "b", "b"))
    workspace.label("c39", "malicious")
    found, every = workspace.overview(), list(workspace.decisions())
    assert any(d.lane == "spot-check" and d.decided_by == "precedent" for d in every)
    bars = sum(row["cases"] for row in found.outcomes if row["where"] in ("precedent", "memory"))
    assert found.payoff[-1] == {"labels": 1, "resolved": bars}
    assert found.headline.attacks == len(workspace.escalations())
    assert found.headline.saved == sum(d.status == "provisional" for d in every)


def test_the_bound_on_missed_attacks_comes_from_spot_checks(open_workspace):
    workspace = open_workspace("[memory]\nspot_check_rate = 1\nspot_checks_per_day = 10")
    workspace.add(distinct(40))
    workspace.run(votes=votes(distinct(40), "b", "b"))
    assert (workspace.overview().headline.dismissed, workspace.overview().headline.unchecked) == (
        30,
        30,
    )
    drawn = [d.id for d in decided(workspace).values() if d.lane == "spot-check"]
    workspace.review.label(drawn, "benign")
    figures = workspace.overview().headline
    (trust,) = (t for t in workspace.trust() if t.checks)
    assert (figures.dismissed, figures.unchecked, trust.checks) == (30, 0, 10)
    assert 0 <= figures.missed_at_most - 30 * trust.bound < 1


def test_an_unpriced_call_does_not_hide_the_known_cost(open_workspace, server):
    priced = server.member("openai/priced", runs=1, input_price=1000, output_price=0)
    workspace = open_workspace(priced + server.member(runs=1))
    workspace.add(distinct(2))
    workspace.run()
    assert workspace.overview().headline.cost == "$2.00, and 2 unpriced calls"


def test_drift_is_said_in_a_sentence():
    moved = Change(True, 0.001, [ShareChange("title = Scan", 0.02, 0.4)])
    assert describe_drift(Drift(inputs=moved, unsettled=3)) == (
        "The alerts have changed: “title = Scan” went from 2% to 40% of cases. "
        "That put 3 decisions back to provisional."
    )
    assert describe_drift(Drift(inputs=Change(False, 0.5, []))).startswith(
        "No change was found. Too"
    )
    assert "too few cases" in describe_drift(Drift())


def test_the_demo_checks_its_port_before_it_makes_anything(server, tmp_path):
    done = triage(tmp_path / "demo", "demo", "--port", server.server_port)
    assert (done.returncode, "Cannot listen" in done.stderr) == (2, True)
    assert not (tmp_path / "demo").exists()
