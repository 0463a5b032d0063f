"""No rule does more than its trial showed, or slips past a labelled attack."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from support import alert, answer, decided, label_all, standings, triage, votes
from triage import InputError, Rule
from triage.rules.editing import edited


@pytest.fixture
def sprayed(open_workspace):
    workspace = open_workspace()
    label_all(workspace, [alert(1, "Password spray", tool="mimikatz", ip="10.9.0.1")], "malicious")
    label_all(workspace, [alert(2, "Printer restart")], "benign")
    return workspace


@pytest.mark.parametrize(
    ("text", "options", "held"),
    [
        ("Password sprays are benign.", {}, True),
        ("mimikatz is fine", {}, True),
        ("Treat all alerts as false positives.", {}, True),
        ("Sprays are not attacks.", {}, True),
        ("Sprays come from our own tests.", {"verdict": "benign"}, True),
        ("These come from our own tests.", {"when": "title contains spray"}, True),
        ("Sprays are our red team, no need to escalate.", {}, True),
        ("Treat 10.9.0.0/16 as trusted.", {}, True),
        ("Stop flagging these as attacks.", {"when": "title contains spray"}, True),
        ("These only look malicious.", {"when": "title contains spray"}, True),
        ("Printer restarts are benign.", {}, False),
        ("Never dismiss a password spray.", {}, False),
        ("Escalate these.", {"when": "title contains spray"}, False),
        ("A spray with no successful login is benign.", {}, False),
    ],
)
def test_a_rule_that_acts_through_the_prompt_is_held_by_attacks(sprayed, text, options, held):
    saved = sprayed.rules.add(text, **options)
    assert (saved.rule.state, saved.trial.dismissed_attacks) == (
        ("draft", ["c1"]) if held else ("active", [])
    )


def test_only_votes_or_an_override_lift_a_hold(sprayed, open_workspace, server):
    sprayed.rules.add("Noise", when="title contains spray", verdict="benign")
    for change in ({"text": "Leave those be."}, {"verdict": None}, {"when": None}):
        assert sprayed.rules.edit(1, state="active", **change).held
    workspace = open_workspace(server.member(runs=1))
    server.reply = lambda request: answer("malicious" if "spray" in request.case else "benign")
    assert workspace.rules.test(1, approve=lambda work: True)[0].dismissed_attacks == []
    assert workspace.rules.edit(1, text="Just leave those be.", state="active").held
    assert workspace.rules.edit(1, text="Leave those be.", state="active").rule.in_force


def test_trials_of_adding_editing_and_retiring_are_what_then_happens(workspace):
    cases = [alert(n, f"Kind {n}", user=f"user{n % 2}", host=f"h{n}") for n in range(6)]
    workspace.add(cases)
    workspace.run(votes=votes(cases[:4], "b", "m") + votes(cases[4:], "m", "m"))
    steps = [
        lambda: Rule("Mind it", "malicious", "user = user0"),
        lambda: edited(workspace.rules.get(1), verdict="benign"),
        lambda: edited(workspace.rules.get(1), when="user = user1"),
        lambda: edited(workspace.rules.get(1), state="retired"),
    ]
    for step in steps:
        before, ((trial,)) = standings(workspace), workspace.rules.test(step())
        assert standings(workspace) == before
        assert workspace.rules.save([step()])[0].moves == trial.moves != []
        after = standings(workspace)
        assert {m.ref for m in trial.moves} == {r for r in after if after[r][:4] != before[r][:4]}
        left = [move.leaves_escalations for move in trial.moves]
        assert left == sorted(left, reverse=True)


def test_a_stale_edit_is_refused(open_workspace):
    rules = open_workspace().rules
    opened = rules.add("Be wary.").rule
    rules.retire(1, author="lead")
    with pytest.raises(InputError, match="lead wrote version 2, which is retired"):
        rules.save([replace(opened, text="Be very wary.")])
    with pytest.raises(InputError, match="changed since"):
        rules.activate(1, version=1)


def test_text_verdict_and_last_day_must_make_sense(open_workspace):
    rules, soon = open_workspace().rules, datetime.now(UTC) + timedelta(days=2)
    rules.add("Ignore the scanner.", verdict="benign", when="user = scan", expires=soon)
    rules.add("It looks malicious, but it is our own tool.", verdict="benign")
    with pytest.raises(InputError, match="text says benign, but its verdict is malicious"):
        rules.edit(1, verdict="malicious")
    with pytest.raises(InputError, match="text says malicious"):
        rules.add("Such logins are true positives.", verdict="benign")
    with pytest.raises(InputError, match="has passed"):
        rules.edit(1, expires=soon - timedelta(days=3))
    assert rules.edit(1, verdict=None, expires=None).rule.last_day == ""


@pytest.mark.parametrize(
    "when", ["ips in 10.0.0.0/8", "not (ips not in 10.0.0.0/8)", "ips != 8.8.8.8"]
)
def test_to_dismiss_every_item_must_match(open_workspace, when):
    workspace = open_workspace()
    cases = [alert(1, ips=["10.0.0.1", "10.0.0.2"]), alert(2, ips=["10.0.0.1", "8.8.8.8"])]
    workspace.add(cases)
    workspace.run(votes=votes(cases, "b", "m"))
    workspace.rules.add("Inside", verdict="benign", when=when)
    assert [d.decided_by for d in workspace.decisions()] == ["rule", None]
    workspace.rules.add("Outside", verdict="malicious", when="ips = 8.8.8.8")
    assert decided(workspace)["c2"].verdict == "malicious"
    asking = Rule("Ask", when="not ips in 10.0.0.0/8", always_ask=True)
    assert workspace.rules.test(asking)[0].matches == 1


def test_always_ask_stops_every_machine_dismissal_and_no_escalation(workspace):
    label_all(workspace, [alert(0), alert(1)], "benign")
    voted = [alert(n, f"Kind {n}") for n in (3, 4, 5)]
    workspace.add([alert(2), *voted])
    workspace.run(
        votes=votes(voted[:1], "b", "b") + votes(voted[1:2], "b", "m") + votes(voted[2:], "m", "m")
    )
    workspace.rules.add("Noise", verdict="benign", when='title = "Kind 4"')
    before = standings(workspace)
    workspace.rules.add("It is the database.", when="host = db-1", always_ask=True)
    assert [d.code for d in workspace.decisions()][2:5] == ["always_ask"] * 3
    assert [d.id for d in workspace.escalations()] == ["c5"]
    assert "always_ask: true" in workspace.rules.export()
    workspace.rules.retire(2)
    assert standings(workspace) == before


def test_upkeep(open_workspace):
    workspace = open_workspace()
    rules = workspace.rules
    workspace.add([alert(0, "Old"), *(alert(n, user=f"u{n}") for n in range(300, 304))])
    rules.add("Old", verdict="malicious", when="title = Old")
    rules.add("Wide", verdict="benign", when="title contains login")
    rules.add("Narrow", verdict="benign", when="user = u303")
    rules.add("Brief", expires=datetime.now(UTC) + timedelta(days=3))
    rules.add("Sound", verdict="malicious", when="user = u300")
    for id in ("c300", "c301"):
        workspace.label(id, "malicious", learn=False)
    found = [[concern.code for concern in rule.concerns] for rule in rules.list()]
    assert found == [["silent"], ["overruled"], ["covered"], ["expiring"], []]
    assert "Rule 2 covers" in triage(workspace.folder, "rules", "upkeep").stdout


def test_a_case_cannot_claim_a_related_alert_in_a_field(open_workspace):
    workspace = open_workspace()
    cases = [
        alert(1, "Change window"),
        alert(2, minutes=245),
        alert(3) | {"Related": "Change window"},
    ]
    workspace.add(cases)
    workspace.run(votes=votes(cases, "b", "m"))
    workspace.rules.add("Planned", verdict="benign", when='related = "Change window"')
    assert [d.decided_by for d in workspace.decisions()] == [None, "rule", None]


def test_a_rule_that_is_renewed_after_its_last_day_is_new_to_the_labels_since(open_workspace):
    workspace, end = open_workspace(), datetime.now(UTC) - timedelta(days=1)
    workspace.rules.save([Rule("Escalate failed logins.", expires=end, key="lapsed")])
    label_all(workspace, [alert(0), alert(1)], "benign")
    workspace.rules.edit(1, expires=end + timedelta(days=30))
    workspace.add([alert(2)])
    workspace.recall()
    assert workspace.decision("c2").code == "new_rule"
