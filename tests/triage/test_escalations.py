"""An attack leaves Escalations only by an act that was about it."""

import pytest

from support import alert, rebuild, standings, votes
from triage import InputError
from triage.pipeline.vote import use_recorded_votes


def escalated(workspace):
    return sorted(decision.ref.partition(":")[2] for decision in workspace.escalations())


def escalate_then_split(workspace, case):
    workspace.add([case])
    for cast in ("mmm", "mmb"):
        workspace.run(votes=votes([case], *cast))


def test_an_override_covers_only_the_attacks_that_were_escalated_before_it(workspace):
    escalate_then_split(workspace, alert(1, "Scan", user="scanner"))
    workspace.rules.add("Ours", verdict="benign", when="user = scanner", override="I looked.")
    assert escalated(workspace) == []
    escalate_then_split(workspace, alert(2, "Implant", user="scanner"))
    workspace.rules.edit(1, cases=["c1"])
    assert escalated(workspace) == ["c2@1"]
    before = standings(workspace)
    rebuild(workspace)
    assert standings(workspace) == before
    (move,) = workspace.rules.activate(1, override="I looked at c2 too.").moves
    assert (move.id, escalated(workspace)) == ("c2", [])


def test_one_rules_override_is_not_lent_to_another(open_workspace):
    escalate_then_split(workspace := open_workspace(), alert(1, "Implant"))
    workspace.rules.add("Mind the database.", when="host = db-1", override="Agreed.")
    workspace.rules.add("Ours", verdict="benign", when="user = svc-backup")
    assert escalated(workspace) == ["c1@1"]


def test_a_list_takes_an_attack_off_escalations_only_with_an_override(open_workspace):
    escalate_then_split(workspace := open_workspace(), alert(1, "Implant", user="eve"))
    workspace.lists.import_file("ours", [{"user": "ann"}])
    workspace.rules.add("Ours", verdict="benign", when="user in @ours", override="Agreed.")
    wider = [{"user": "ann"}, {"user": "eve"}]
    assert workspace.lists.import_file("ours", wider, dry_run=True).dismissed_attacks == ["c1"]
    with pytest.raises(InputError, match=r"attacks \(c1\)"):
        workspace.lists.import_file("ours", wider)
    assert escalated(workspace) == ["c1@1"]
    workspace.lists.import_file("ours", wider, override="Eve is ours.")
    assert escalated(workspace) == []


def test_undoing_a_label_given_during_a_run_keeps_what_the_run_escalated(open_workspace):
    workspace = open_workspace()
    workspace.add([attack := alert(1, "Implant"), alert(2, "Printer restart", host="printer")])
    workspace.recall()
    use_recorded_votes(workspace.pipeline, votes([attack], *"mmm"))
    numbers = workspace.review.label(["c2"], "benign").numbers
    workspace.run(votes=votes([attack], *"bbb"))
    workspace.review.undo(numbers)
    assert escalated(workspace) == ["c1@1"]


def test_taking_back_an_acknowledgement_returns_every_revision(open_workspace):
    workspace = open_workspace()
    for tool in ("psexec", "mimikatz"):
        workspace.add([case := alert(1, "Implant", tool=tool), alert(2)])
        workspace.run(votes=votes([case], *"mm"))
    assert workspace.acknowledge("c1") == 2
    assert workspace.review.unacknowledge(["c1", "c2"]) == 2
    assert escalated(workspace) == ["c1@1", "c1@2"]
    assert workspace.review.unacknowledge(["c1"]) == 0


def test_an_old_row_of_a_spreadsheet_does_not_bring_back_a_withdrawn_label(workspace):
    workspace.add([attack := alert(1, "Implant"), alert(2)])
    workspace.run(votes=votes([attack], *"mm"))
    sheet = [{"id": f"c{n}", "verdict": "benign", "analyst": "ann"} for n in (1, 2)]
    workspace.feedback.import_file(sheet[:1])
    workspace.review.undo([workspace.show("c1").labels[0].number], analyst="lead")
    done = workspace.feedback.import_file(sheet)
    assert (done.labels, done.unchanged, escalated(workspace)) == (1, 1, ["c1@1"])
    workspace.feedback.import_file([sheet[0] | {"analyst": "bob"}])
    assert escalated(workspace) == []


def test_an_acknowledgement_does_not_outlast_a_dismissal(workspace):
    workspace.add(cases := [alert(1, "Implant"), alert(2, "Scan")])
    workspace.run(votes=votes(cases, *"mm"))
    workspace.acknowledge("c1", "c2")
    workspace.review.label(["c1"], "benign")
    workspace.review.label(["c1", "c2"], "malicious")
    assert escalated(workspace) == ["c1@1"]
    assert (workspace.acknowledge("c1"), escalated(workspace)) == (1, [])
