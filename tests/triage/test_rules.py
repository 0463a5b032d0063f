import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from support import alert, answer, decided, label_all, triage, votes
from triage import InputError, Rule, Workspace

QUIET = "title contains spray and successes = 0"


def spray(number, successes=0):
    return alert(number, "Password spray", successes=successes, source=f"203.0.113.{number}")


def outcome(workspace, case_id):
    decision = decided(workspace)[case_id]
    return decision.verdict, decision.decided_by or decision.status


def test_which_rules_reach_which_prompts(open_workspace, server):
    workspace = open_workspace(server.member(runs=1))
    rules = workspace.rules
    rules.add("GENERAL")
    rules.add("MATCHING", when=QUIET, verdict="benign")
    rules.add("DRAFT", draft=True)
    rules.save([Rule("EXPIRED", expires=datetime.now(UTC) - timedelta(days=1), key="exported")])
    rules.retire(rules.add("RETIRED").rule.id)
    rules.edit(rules.add("OLD").rule.id, text="EDITED")
    workspace.add([spray(1), spray(2, successes=1)])
    workspace.run()
    names = ["GENERAL", "MATCHING", "DRAFT", "EXPIRED", "RETIRED", "OLD", "EDITED"]
    seen = {
        "successes: 0" in r.case: [name for name in names if name in r.text]
        for r in server.requests
    }
    assert seen == {True: ["GENERAL", "MATCHING", "EDITED"], False: ["GENERAL", "EDITED"]}
    assert workspace.show("c1").votes[0].rules == [(1, 1), (6, 2), (2, 1)]


def test_users_see_what_did_not_fit(open_workspace, server):
    workspace = open_workspace(
        server.member(runs=1) + "[memory]\nrule_tokens = 12\nspot_check_rate = 0\n"
    )
    for text in ("A password spray is noise.", "Printers restart at night, harmlessly."):
        workspace.rules.add(text)
    workspace.add([spray(1)])
    workspace.run()
    assert ("spray is noise" in server.requests[0].text, "Printers" in server.requests[0].text) == (
        True,
        False,
    )
    assert workspace.show("c1").rules_left_out == [2]


def test_a_conditional_rule_decides_splits_and_challenges_the_rest(workspace):
    split, against, elsewhere = cases = [spray(1), spray(2), spray(3, successes=1)]
    workspace.add(cases)
    workspace.run(votes=votes([split, elsewhere], "b", "m") + votes([against], "m", "m"))
    before = decided(workspace)
    (trial,) = workspace.rules.test(Rule("Noise", "benign", QUIET))
    assert (trial.matches, trial.clears, trial.reopens, decided(workspace)) == (2, 1, 1, before)
    workspace.rules.add("Noise", when=QUIET, verdict="benign")
    assert [outcome(workspace, f"c{n}")[1] for n in (1, 2, 3)] == ["rule", "review", "review"]
    (record,) = workspace.rules.list()
    assert (record.touched, record.resolved, record.overruled) == (2, 1, 0)
    opposed = workspace.rules.add(
        "Watch this one", when="source = 203.0.113.1", verdict="malicious"
    )
    assert (opposed.trial.conflicts, outcome(workspace, "c1")) == ([1], ("malicious", "review"))
    workspace.rules.edit(2, when="source = 203.0.113.3")
    assert (outcome(workspace, "c1"), outcome(workspace, "c3")) == (
        ("benign", "rule"),
        ("malicious", "rule"),
    )
    workspace.rules.retire(1)
    workspace.rules.retire(2)
    assert decided(workspace) == before


def test_a_rule_expires_with_nothing_written(workspace):
    workspace.add([spray(1)])
    workspace.run(votes=votes([spray(1)], "b", "m"))
    end = datetime.now(UTC) + timedelta(seconds=2)
    workspace.rules.add("Noise", when=QUIET, verdict="benign", expires=end)
    assert workspace.queue() == []
    time.sleep((end - datetime.now(UTC)).total_seconds() + 0.05)
    assert [item.id for item in workspace.queue()] == ["c1"]


def test_contradicted_precedents_stop_deciding_until_the_rule_goes(workspace):
    label_all(workspace, [alert(0), alert(1)], "benign")
    workspace.add([alert(2)])
    other_process = Workspace(workspace.folder)
    other_process.recall()
    assert outcome(workspace, "c2") == ("benign", "precedent")
    workspace.rules.add("Backups must not fail", when="id in (c0, c1)", verdict="malicious")
    assert (outcome(workspace, "c2"), outcome(workspace, "c0")) == (
        (None, "pending"),
        ("benign", "analyst"),
    )
    assert (workspace.show("c0").contradicted, workspace.show("c2").precedents) == (True, [])
    other_process.add([alert(3)])
    other_process.recall()
    assert outcome(workspace, "c3") == (None, "pending")
    workspace.rules.retire(1)
    assert outcome(workspace, "c2") == ("benign", "precedent")
    other_process.close()


def test_an_attack_labelled_after_a_rule_reopens_its_twins(workspace):
    twins = [alert(1), alert(2)]
    workspace.add(twins)
    workspace.run(votes=votes(twins, "b", "m"))
    workspace.rules.add("Noise", when="user = svc-backup", verdict="benign")
    workspace.label("c1", "malicious", learn=False)
    assert outcome(workspace, "c2") == ("malicious", "review")
    assert workspace.rules.list()[0].overruled == 1


def test_dismissing_a_labelled_attack_takes_a_recorded_override(workspace):
    label_all(workspace, [spray(1, successes=1)], "malicious")
    held = workspace.rules.add("All sprays are noise", when="title contains spray", verdict="FP")
    assert (held.rule.state, held.trial.dismissed_attacks) == ("draft", ["c1"])
    assert workspace.rules.activate(1).held
    forced = workspace.rules.activate(
        1, override="That label predates the new firewall", author="lead"
    ).rule
    assert (forced.state, forced.override, forced.author) == (
        "active",
        "That label predates the new firewall",
        "lead",
    )
    narrow = workspace.rules.add("Quiet sprays are noise", when=QUIET, verdict="benign").rule
    widened = workspace.rules.edit(narrow.id, when="successes < 5")
    assert (bool(widened.held), widened.rule.when, widened.rule.state) == (True, QUIET, "active")
    assert workspace.rules.edit(1, when="title exists").held, "an override is for one condition"


def test_a_text_rule_is_revoted_after_its_cost_is_shown(open_workspace, server):
    workspace = open_workspace(server.member(runs=1))
    label_all(workspace, [spray(1)], "benign")
    label_all(workspace, [spray(2, successes=1)], "malicious")
    server.reply = lambda request: answer(
        "benign" if "Ignore sprays" in request.text else "malicious"
    )
    workspace.rules.add("Ignore sprays.", draft=True)
    offers = []
    (declined,) = workspace.rules.test(1, approve=lambda work: offers.append(work.calls))
    assert (offers, declined.revoted, server.requests) == ([4], None, [])
    (trial,) = workspace.rules.test(1, approve=lambda work: True)
    assert (trial.fixes, trial.breaks, trial.dismissed_attacks) == (["c1"], ["c2"], ["c2"])
    assert not any("Labelled" in request.text for request in server.requests)
    assert "c2" in workspace.rules.activate(1).held


def test_a_text_rule_is_credited_with_the_splits_that_it_ends(open_workspace, server):
    workspace = open_workspace(server.member(runs=2))
    server.reply = lambda r: answer(
        "benign" if "Ignore sprays" in r.text or r.repeat else "malicious"
    )
    workspace.add([spray(1)])
    workspace.run()
    workspace.rules.add("Ignore sprays.")
    assert len(server.requests) == 2, "a new rule makes no call unasked"
    workspace.run()
    assert (workspace.rules.list()[0].touched, workspace.rules.list()[0].resolved) == (1, 1)
    workspace.label("c1", "malicious", learn=False)
    assert workspace.rules.list()[0].overruled == 1


def test_duplicates_are_merged_or_shown(workspace):
    workspace.rules.add("Scans from the scanner host are benign.")
    assert not workspace.rules.add("scans from the  scanner host are benign").changed
    assert workspace.rules.add("All scans from the scanner host are benign.").trial.duplicates == [
        1
    ]


def test_yaml_round_trips(tmp_path):
    first, second = Workspace(tmp_path / "a"), Workspace(tmp_path / "b")
    first.rules.add(
        "no: {x} é\nsecond line",
        when=QUIET,
        verdict="benign",
        expires=datetime(2099, 1, 1, tzinfo=UTC),
    )
    first.rules.add("1.10", draft=True)
    first.rules.retire(first.rules.add("Gone").rule.id)
    file = tmp_path / "rules.yaml"
    file.write_text(first.rules.export())
    second.rules.import_file(file)
    assert second.rules.export() == first.rules.export()
    assert not any(saved.changed for saved in first.rules.import_file(file))
    file.write_text(file.read_text().replace("'1.10'", "Reworded"))
    assert [(s.rule.id, s.rule.version) for s in first.rules.import_file(file) if s.changed] == [
        (2, 2)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "# House policy\n\nPlease follow these.\n\n- Scans are benign\n  unless external.\n"
        "* Sprays are noise:\n  - if none succeeded\n\nThanks.\n",
        "Policy\r\n======\r\n1. Scans are benign unless external.\r\n"
        "2) Sprays are noise: - if none succeeded\r\n",
        "\ufeffScans are benign unless external.\n\nSprays are noise: - if none succeeded\n",
    ],
)
def test_a_page_of_policy_is_imported(open_workspace, tmp_path, text):
    (tmp_path / "policy.md").write_bytes(text.encode())
    saved = open_workspace().rules.import_file(tmp_path / "policy.md")
    assert [s.rule.text for s in saved] == [
        "Scans are benign unless external.",
        "Sprays are noise: - if none succeeded",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rules:\n- text: ok\n- text: b\n  wen: a = 1\n", "rule 2: wen: unknown key"),
        ("rules:\n- text: ok\n- text: b\n  when: a ==\n", "rule 2: The condition"),
        ("rules:\n- text: ok\n  expires: 01/02/2099\n", "rule 1: The expiry"),
        ("rules:\n- text: ok\n- [\n", "line 4: not valid YAML"),
    ],
)
def test_a_faulty_file_imports_nothing(open_workspace, tmp_path, text, message):
    (tmp_path / "rules.yaml").write_text(text)
    workspace = open_workspace()
    with pytest.raises(InputError, match=message):
        workspace.rules.import_file(tmp_path / "rules.yaml")
    assert workspace.rules.list() == []


def test_the_commands(open_workspace):
    workspace = open_workspace()
    label_all(workspace, [spray(1, successes=1)], "malicious")
    folder, wide = (
        workspace.folder,
        ["Noise", "--when", "title contains spray", "--verdict", "benign"],
    )
    tested = triage(folder, "rules", "test", *wide)
    assert (tested.returncode, "Dismisses labelled attacks  1  c1" in tested.stdout) == (1, True)
    workspace.learn()
    assert triage(folder, "rules", "add", *wide, "--expires", "2099-01-31").returncode == 1
    assert triage(folder, "rules", "edit", 1, "--when", QUIET).returncode == 0
    assert "(active)" in triage(folder, "rules", "activate", 1).stdout
    assert len(json.loads(triage(folder, "rules", "history", 1, "--json").stdout)) == 3
    assert "2099-02-01" in triage(folder, "rules", "export").stdout
    assert QUIET in triage(folder, "rules", "list").stdout
