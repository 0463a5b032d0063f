import pytest

from support import alert, decided, distinct, label_all, votes
from triage import Filter, InputError, Rule, Shift, Workspace
from triage.review import highlights

ANY, LANE = Filter(), "disagreement"


def split(workspace, cases):
    workspace.add(cases)
    workspace.run(votes=votes(cases, "b", "m"))
    return workspace.review


def test_holders_get_different_items_until_one_lets_go(workspace):
    desk = split(workspace, distinct(2))
    first, second = desk.next(LANE, "a"), desk.next(LANE, "b")
    assert [first.id, second.id] == [item.id for item in workspace.queue()]
    assert desk.next(LANE, "c") is None
    desk.release("a")
    assert desk.next(LANE, "c").id == first.id


def test_a_claim_runs_out(workspace, monkeypatch):
    monkeypatch.setattr("triage.review.claiming.CLAIM_SECONDS", -1)
    desk = split(workspace, distinct(1))
    assert desk.next(LANE, "a") == desk.next(LANE, "b")


def test_skipped_cases_come_back_last(open_workspace):
    split(workspace := open_workspace(), distinct(3))
    shift, seen = Shift(lambda: workspace), []
    for _ in range(4):
        shift.skip(item := shift.current(LANE, ANY))
        seen.append(item.id)
    assert len(set(seen[:3])) == 3 and seen[3] == seen[0]


def test_undo_restores_the_case_and_its_twins_and_is_on_record(workspace):
    desk = split(workspace, [alert(1), alert(2)])
    before = decided(workspace)
    done = desk.label(["c1"], "TP", analyst="first")
    assert (done.resolved, decided(workspace)["c2"].decided_by) == (1, "precedent")
    desk.undo(done.numbers, analyst="first")
    assert decided(workspace) == before
    found = workspace.show("c1")
    assert (found.labels, [(a.what, a.analyst) for a in found.actions]) == (
        [],
        [("undid", "first")],
    )


def test_a_stale_page_neither_replaces_a_label_nor_settles_a_conflict(workspace):
    desk = split(workspace, distinct(1))
    for verdict, analyst in (("TP", "shared"), ("FP", "shared"), ("FP", "third")):
        done = desk.label(["c0"], verdict, analyst=analyst, saw=0)
    assert (done.decisions[0].status, done.decisions[0].verdict) == ("review", "malicious")
    assert desk.next(LANE, "a").id == "c0"
    assert desk.label(["c0"], "FP", saw=done.numbers[0]).decisions[0].status == "settled"


def test_parking_and_labelling_all_take_only_the_cases_that_were_counted(workspace):
    desk, only = split(workspace, [alert(n) for n in (1, 2, 11, 12)]), Filter("c1")
    item = desk.next(LANE, "a", only=only)
    workspace.add([alert(13)])
    workspace.recall()
    assert [member.id for member in desk.members(item, 9, only)] == ["c1", "c11", "c12"]
    assert len(desk.park(item, "Whose is it?", only)) == item.cases == 3
    assert (workspace.queue()[0].id, workspace.queue()[0].twins) == ("c2", ("c13",))


def test_undo_returns_to_a_case_only_if_it_is_free_and_fits_the_filter(workspace):
    split(workspace, distinct(3))
    one, other = Shift(lambda: workspace), Shift(lambda: workspace)
    first = one.current(LANE, ANY)
    one.skip(first)
    second = one.current(LANE, ANY)
    with pytest.raises(InputError, match="nothing to undo on this page"):
        one.undo("novel")
    one.undo(LANE)
    assert one.current(LANE, ANY).id == first.id != other.current(LANE, ANY).id
    other.leave()
    assert one.current(LANE, Filter(second.id)).id == second.id
    one.skip(second)
    one.current(LANE, ANY)
    assert other.current(LANE, Filter(second.id)).id == second.id
    one.undo(LANE)
    assert one.current(LANE, ANY).id != second.id


def test_a_reason_joins_the_label_just_given_and_is_undone_with_it(workspace):
    split(workspace, distinct(2))
    shift, before = Shift(lambda: workspace), decided(workspace)
    case = shift.current(LANE, ANY)
    shift.label(workspace.show(case.ref), "benign", "Ours.", "first")
    shift.add_reason(LANE, "See the ticket.", "first")
    assert workspace.show(case.ref).labels[-1].reason == "Ours. See the ticket."
    shift.undo(LANE)
    assert decided(workspace) == before
    shift.label(workspace.show(shift.current(LANE, ANY).ref), "benign", "", "first")
    for _ in range(2):
        workspace.label(case.ref, "malicious", analyst="second", learn=False)
    with pytest.raises(InputError, match="labelled again"):
        shift.add_reason(LANE, "Too late.", "first")
    assert decided(workspace)[case.id].status == "settled"


def test_a_label_says_what_it_did_and_not_what_others_did(workspace):
    others = [alert(n, "Scan", host="web-1", user="probe") for n in (20, 21)]
    desk = split(workspace, [*map(alert, range(1, 7)), *others])
    first = desk.label(["c1"], "benign")
    assert (first.effects, first.twins_waiting) == ({}, 5)
    second = desk.label(["c2"], "benign")
    assert [move.id for move in second.effects["resolved"]] == ["c3", "c4", "c5", "c6"]
    # Not yet decided, so the next label's transaction does that.
    workspace.add([alert(22, "Scan", host="web-1", user="probe")])
    contrary = desk.label(["c3"], "malicious")
    assert {what: len(moves) for what, moves in contrary.effects.items()} == {"reopened": 3}
    assert {move.title for move in contrary.moves} == {"Failed login"}
    assert desk.label(["c20"], "malicious", analyst="colleague").resolved == 2
    assert desk.decided_since(contrary) == 0


def test_matches_are_counted_named_and_downloaded_as_listed(open_workspace):
    workspace = open_workspace("[memory]\nspot_check_rate = 1")
    workspace.add(distinct(5))
    workspace.run(votes=votes(distinct(5), "m", "m"))
    desk = workspace.review
    desk.undo(desk.label(["c4"], "benign", analyst="first").numbers)
    desk.label(["c1", "c3"], "benign", analyst="first")
    theirs = desk.matches(Filter(analyst="first"), limit=1)
    assert (theirs.count, theirs.decisions[0].id, [*theirs.analysts.values()]) == (
        2,
        "c3",
        ["first"],
    )
    assert [desk.matches(ANY, 2, offset).count for offset in (0, 4, 8)] == [5, 5, 5]
    every = list(desk.every_match(ANY))
    assert every == desk.search(ANY)
    assert [d.verdict for d in every] == [None, "benign", None, "benign", None]


def test_own_work_is_summed_up_for_the_next_shift(workspace):
    desk = split(workspace, distinct(4))
    desk.label(["c0"], "malicious", "A login\nfollowed.", analyst="first")
    desk.label(["c1"], "benign", analyst="second")
    desk.undo(desk.label(["c2"], "benign", analyst="first").numbers)
    desk.park(desk.next(LANE, "a", only=Filter("c3")), "Asked the owner.", analyst="first")
    desk.acknowledge(["c0"], analyst="first")
    lines = desk.work_of("first", 8).summary.splitlines()
    assert lines[1:3] == [
        "Labelled 1 case: 1 malicious.",
        "Open for the team: 0 escalations, and 1 case in the queues.",
    ]
    assert [line for line in lines if line.startswith("- ")] == [
        "- Detection 0 (c0): malicious. A login followed.",
        "- Detection 0 (c0, 1 case)",
        "- Detection 3 (c3): Asked the owner.",
    ]
    long_after = desk.work_of("first", 0)
    assert (long_after.labels, long_after.acknowledged, len(long_after.parked)) == ([], [], 1)
    assert desk.work_of("second", 8).parked == []


def test_a_parked_case_returns_with_a_related_alert(workspace):
    desk = split(workspace, [alert(1, minutes=0)])
    with pytest.raises(InputError, match="what information is missing"):
        desk.park(workspace.queue()[0], " ")
    desk.park(workspace.queue()[0], "Did a login follow?")
    workspace.learn()
    assert (workspace.queue(), workspace.health().waiting["parked"]) == ([], 1)
    assert [d.id for d in desk.search(Filter(status="parked"))] == ["c1"]
    workspace.add([alert(2, "Successful login", minutes=1)])
    workspace.recall()
    assert [item.id for item in workspace.queue()] == ["c1"]


def test_a_trial_keeps_a_spot_checks_dismissal_blind(open_workspace):
    workspace = open_workspace("[memory]\nspot_check_rate = 1")
    workspace.add([alert(1)])
    workspace.run(votes=votes([alert(1)], "b", "b"))
    (trial,) = workspace.rules.test(Rule("Bad.", "malicious", "title contains login"))
    assert [(m.before.lane, m.before.verdict) for m in trial.moves] == [("spot-check", None)]


@pytest.mark.parametrize("blank", ["twin", "attack"])
@pytest.mark.parametrize("comes", ["first", "last", "later"])
def test_a_blank_time_hides_no_related_alert(workspace, blank, comes):
    label_all(workspace, [alert(n) for n in range(1, 6)], "benign")
    cases = {"twin": alert(8, minutes=5000), "attack": alert(9, "Web shell", minutes=5001)}
    (timed,) = (case for name, case in cases.items() if name != blank)
    untimed = cases[blank] | {"time": ""}
    batches = {
        "first": [[untimed, timed]],
        "last": [[timed, untimed]],
        "later": [[timed], [untimed]],
    }
    for batch in batches[comes]:
        workspace.add(batch)
    workspace.run(votes=votes([cases["attack"]], "m", "m"))
    assert workspace.decision("c8").status == "pending"


def test_an_attack_does_not_wait_for_its_spot_check_and_search_keeps_that_blind(open_workspace):
    workspace = open_workspace("[memory]\nspot_check_rate = 1")
    workspace.add([alert(1)])
    workspace.run(votes=votes([alert(1)], "m", "m"))
    assert (workspace.health().escalations, len(workspace.review.escalations())) == (1, 1)
    assert workspace.review.search(Filter(verdict="malicious")) == []
    assert workspace.review.search(ANY)[0].verdict is None


@pytest.mark.parametrize(
    ("only", "ids"),
    [
        (Filter("FAILED c:\\temp"), ["c1"]),
        (Filter("100%"), ["c2"]),
        (Filter("%"), ["c2"]),
        (Filter('"x"'), ["c2"]),
        (Filter("'; --\0"), []),
        (Filter("émile"), ["c1"]),
        (Filter("E\u0301MILE"), ["c1"]),
        (Filter("иВАН* ΟΔΟΣ"), ["c2"]),
        (Filter("и*н"), []),
        (Filter("иван."), []),
        (Filter(severity="medium"), ["c1"]),
        (Filter(status="pending"), ["c2", "c1"]),
    ],
)
def test_search_takes_words_literally(workspace, only, ids):
    workspace.add(
        [
            alert(1, path="C:\\Temp", severity="high", user="Émile"),
            alert(2, "Иван* οδος", disk='100% "x"', severity="low"),
        ]
    )
    assert [decision.id for decision in workspace.review.search(only)] == ids


def test_what_a_server_puts_off_comes_out_the_same(tmp_path):
    cases = [alert(n, user=f"user{n}") for n in range(700)]
    outcomes = []
    for serving in (False, True):
        workspace = Workspace(tmp_path / str(serving), serving=serving)
        workspace.add(cases)
        workspace.recall()
        label_all(workspace, cases[:5], "benign")
        workspace.recall()
        # With the spot checks, of which the size of a batch decides how many are drawn.
        dismissed = sum(d.decided_by == "precedent" for d in workspace.decisions())
        workspace.label("c9", "malicious", learn=False)
        workspace.recall()
        outcomes.append((dismissed, [(d.verdict, d.decided_by) for d in workspace.decisions()]))
    assert outcomes[0] == outcomes[1] and outcomes[0][0] > 600


def test_highlights_put_the_command_first_and_leave_out_noise(open_workspace):
    workspace = open_workspace()
    split(workspace, [alert(1, command_line="whoami")])
    found = workspace.show("c1")
    assert highlights.key_fields(found)[0] == ("alert.command_line", "whoami")
    other = {"alert": alert(2, command_line="whoami", user="root")["alert"]}
    assert highlights.changed_fields(found, other) == [
        highlights.Difference("alert.user", "svc-backup", "root")
    ]
    names = highlights.short_names(["a.agent.name", "a.rule.name", "a.win.image"])
    assert list(names.values()) == ["agent.name", "rule.name", "image"]


def test_an_earlier_parking_does_not_hide_a_conflict_of_labels(open_workspace):
    workspace = open_workspace()
    workspace.add([alert(0)])
    workspace.run(votes=votes([alert(0)], "b", "m"))
    workspace.review.park(workspace.queue()[0], "Ask the owner.")
    workspace.review.label(["c0"], "benign", analyst="ann")
    workspace.review.label(["c0"], "malicious", analyst="bob")
    (item,) = workspace.queue()
    assert item.code == "labels_conflict"
    workspace.review.park(item, "Ask Ann.")
    assert workspace.queue() == []
