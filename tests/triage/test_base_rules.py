import pytest

from support import alert, contents, eventually, triage, votes
from triage import InputError, Workspace
from triage.service.upkeep import triage_new_cases

SCANS = "- {text: Our scans are benign., verdict: benign, when: title = Scan}\n"
DUMPS = "- {key: dumps, text: Dumps are malicious., verdict: malicious, when: title = Dump}\n"


@pytest.fixture
def base(tmp_path):
    def write(*rules):
        (tmp_path / "base.yaml").write_text("rules:\n" + ("".join(rules) or " []"))

    write(SCANS, DUMPS)
    return write


@pytest.fixture
def customer(tmp_path):
    def make(name):
        (tmp_path / name).mkdir()
        config = 'base_rules = "../base.yaml"\n[memory]\nspot_checks_per_day = 0\n'
        (tmp_path / name / "triage.toml").write_text(config)
        return Workspace(tmp_path / name)

    return make


def states(workspace):
    return [rule.state for rule in workspace.rules.list()]


def split(workspace, title):
    workspace.add([alert(1, title)])
    workspace.run(votes=votes([alert(1)], "b", "m"))
    return workspace.decision("c1")


def test_a_run_takes_them_up_and_a_removed_one_retires_in_each(base, customer):
    first, second = customer("first"), customer("second")
    assert [split(w, "Scan").decided_by for w in (first, second)] == ["rule", "rule"]
    base(DUMPS)
    before = contents(first)
    tried = triage(first.folder, "base-rules", "--dry-run").stdout
    assert "Would: retire rule 1" in tried and "c1" in tried and contents(first) == before
    for workspace in (first, second):
        (change,) = workspace.sync_base_rules()
        assert ([m.id for m in change.moves], states(workspace)) == (["c1"], ["retired", "active"])
        assert workspace.sync_base_rules() == []
    base(SCANS, DUMPS.replace("Dumps are", "All dumps are"))
    assert [c.what for c in first.sync_base_rules()] == ["add", "change"]
    assert states(first) == ["active", "active"]


def test_a_rule_that_dismisses_one_workspaces_attack_is_held_there(base, customer):
    base()
    hit, other = customer("hit"), customer("other")
    split(hit, "Scan")
    hit.label("c1", "malicious")
    base(SCANS.replace("}", ", override: Trust me.}"))
    assert "c1" in hit.sync_base_rules()[0].held and not other.sync_base_rules()[0].held
    assert states(hit) == [] and "would dismiss attacks" in hit.health().problems[0]
    assert "would dismiss attacks" in triage(hit.folder, "run").stderr
    assert triage(hit.folder, "base-rules", "--override", "A test.").returncode == 0
    assert (states(hit), hit.health().problems) == (["active"], [])


def test_a_removal_that_takes_an_attack_off_escalations_is_held(base, customer):
    workspace = customer("one")
    assert split(workspace, "Dump").verdict == "malicious"
    base(SCANS)
    workspace.run()
    assert (states(workspace), len(workspace.escalations())) == (["active", "active"], 1)
    workspace.acknowledge("c1")
    workspace.run()
    assert (states(workspace), workspace.health().problems) == (["active", "retired"], [])


def test_a_workspaces_own_rules_and_edits_stand(base, customer):
    workspace = customer("one")
    workspace.rules.add("Our scans are benign.", verdict="benign", when="title = Scan")
    workspace.sync_base_rules()
    workspace.rules.retire(2)
    assert workspace.sync_base_rules() == []
    base()
    workspace.sync_base_rules()
    assert states(workspace) == ["active", "retired"]


@pytest.mark.parametrize("text", [None, "", "rules: [{text: x, verdict: odd}]", "rules: [{"])
def test_a_missing_or_broken_file_changes_nothing(base, customer, tmp_path, text):
    workspace = customer("one")
    workspace.sync_base_rules()
    path = tmp_path / "base.yaml"
    path.unlink() if text is None else path.write_text(text)
    with pytest.raises(InputError, match=r"base\.yaml"):
        workspace.sync_base_rules()
    assert split(workspace, "Scan").decided_by == "rule"
    assert "stay as they were" in workspace.health().problems[0]


def test_a_service_follows_the_file(base, customer):
    workspace = customer("one")
    eventually(lambda: triage_new_cases(workspace) or states(workspace) == ["active", "active"])
    base(DUMPS)
    eventually(lambda: triage_new_cases(workspace) or states(workspace) == ["retired", "active"])
