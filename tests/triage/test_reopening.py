"""A spray is harmless until a login succeeds."""

from support import alert, answer, decided, label_all, votes


def spray(number):
    return alert(number, "Password spray")


def success(after):
    return alert(100 + after, "Successful login", minutes=240 * after + 5, status=200)


def test_a_recurring_dismissal_reopens_beside_a_new_kind_of_alert(workspace):
    label_all(workspace, [spray(1), spray(2)], "benign")
    workspace.add([spray(3), spray(4)])
    workspace.recall()
    assert decided(workspace)["c3"].decided_by == "precedent"
    workspace.add([success(3)])
    workspace.recall()
    found = decided(workspace)
    assert (found["c3"].status, found["c4"].decided_by) == ("pending", "precedent")
    assert "Successful login" in found["c3"].reason


def test_a_kind_that_the_analyst_saw_reopens_nothing(open_workspace):
    workspace = open_workspace()
    workspace.add([spray(1), success(1), spray(2), spray(3), success(3)])
    workspace.recall()
    label_all(workspace, [spray(1), spray(2)], "benign")
    assert decided(workspace)["c3"].decided_by == "precedent"


def test_a_kind_that_came_after_the_label_is_still_new(open_workspace):
    workspace = open_workspace()
    label_all(workspace, [spray(1), spray(2)], "benign")
    workspace.add([success(1), spray(3), success(3)])
    workspace.recall()
    found = decided(workspace)
    assert (found["c1"].decided_by, found["c3"].status) == ("analyst", "pending")


def test_the_committee_is_asked_again_with_the_new_alert(open_workspace, server):
    server.reply = lambda r: answer("malicious" if "Successful" in r.text else "benign")
    workspace = open_workspace(server.member(runs=2))
    workspace.add([spray(1)])
    workspace.run()
    assert decided(workspace)["c1"].verdict == "benign"
    workspace.add([success(1)])
    workspace.run()
    assert decided(workspace)["c1"].verdict == "malicious"
    assert workspace.run().work.calls == 0


def test_recorded_votes_cannot_see_it_so_an_analyst_does(workspace):
    workspace.add([spray(1)])
    workspace.run(votes=votes([spray(1)], "b", "b"))
    workspace.add([success(1)])
    workspace.run(votes=votes([spray(1), success(1)], "b", "b"))
    assert [item.id for item in workspace.queue()] == ["c1"]


def test_dismissing_that_very_alert_closes_it_again_and_no_other(workspace):
    label_all(workspace, [spray(1), spray(2)], "benign")
    workspace.add([spray(3), success(3), spray(4), success(4)])
    workspace.recall()
    workspace.label("c103", "benign", learn=False)
    assert [decided(workspace)[i].status for i in ("c3", "c4")] == ["provisional", "pending"]
    workspace.label("c103", "malicious", learn=False)
    assert decided(workspace)["c3"].status == "pending"
