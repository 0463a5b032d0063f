import json
import threading
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from support import alert, answer, decided, distinct, eventually, votes, write_lines


@pytest.fixture
def torn(open_workspace):
    """Four split cases that have nothing in common."""
    workspace = open_workspace()
    workspace.add(distinct(4))
    workspace.run(votes=votes(distinct(4), "b", "m"))
    return workspace


def on_show(page, other_than=None):
    case = page.locator(".case-id")
    if other_than:
        expect(case).not_to_have_text(other_than)
    expect(page.locator(".columns")).to_be_visible()
    return case.inner_text()


def button(page, name):
    return page.get_by_role("button", name=name)


def sees(page, text):
    expect(page.get_by_text(text).filter(visible=True).first).to_be_visible()


def go(page, name):
    page.get_by_role("link", name=name).first.click()


def labelled(workspace):
    return {id: d.verdict for id, d in decided(workspace).items() if d.decided_by == "analyst"}


def test_a_key_labels_resolves_twins_and_is_undone(open_workspace, console):
    workspace = open_workspace()
    agreed, split = distinct(1)[0], alert(2, "Torn", severity="high")
    workspace.add([agreed, split, alert(4, "Torn", severity="high")])
    workspace.run(votes=votes([agreed], "b", "b") + votes([split], "b", "m"))
    page = console(workspace)
    for text in (
        "Torn",
        "high severity",
        "stands for 2 cases",
        "svc-backup",
        "I say m.",
        "I say b.",
    ):
        expect(page.get_by_text(text).first).to_be_in_viewport()
    expect(button(page, "Malicious")).to_be_in_viewport()
    page.keyboard.press("/")
    page.keyboard.type("bad, seen before")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Reason")).not_to_be_focused()
    page.keyboard.press("m")
    sees(page, "That resolved 1 other case")
    sees(page, "Nothing disagrees")
    sees(page, "2 escalations")
    assert workspace.show("c2").labels[0].reason == "bad, seen before"
    page.keyboard.press("u")
    sees(page, "Undid the label on c2")
    assert (on_show(page), workspace.totals().by_lane["disagreement"]) == ("c2", 2)
    page.get_by_text("Label all 2").click()
    button(page, "Benign").click()
    sees(page, "Labelled 2 cases benign")
    assert labelled(workspace) == {"c2": "benign", "c4": "benign"}


def test_skip_park_filter_and_link(torn, console, visit):
    page = console(torn)
    first = on_show(page)
    page.keyboard.press("s")
    second = on_show(page, first)
    button(page, "Needs more information").click()
    page.get_by_label("What is missing?").fill("Who owns it?")
    button(page, "Park it").click()
    sees(page, "1 parked")
    assert second not in [item.id for item in torn.queue()]
    page.get_by_label("Filter").fill(f"CASE-{first[1]}-")
    page.keyboard.press("Enter")
    expect(page.locator(".case-id")).to_have_text(first)
    linked = visit(f"cases?case={second}")
    sees(linked, "Who owns it?")
    button(linked, "Return to the queue").click()
    sees(linked, "4 to review")
    assert labelled(torn) == {}


def test_a_double_click_or_a_held_key_labels_one_case(torn, console):
    page = console(torn)
    first = on_show(page)
    button(page, "Benign").click()
    second = on_show(page, first)
    # However slow this machine is, the second click comes just as the new button does.
    page.evaluate(
        "document.querySelectorAll('button').forEach(b => {"
        "b.style.animation = 'none'; b.offsetHeight; b.style.animation = '';"
        "b.getAnimations().forEach(a => a.pause())})"
    )
    page.mouse.down()
    page.mouse.up()
    page.keyboard.down("m")
    third = on_show(page, second)
    page.keyboard.down("m")
    page.keyboard.up("m")
    page.keyboard.press("s")
    sees(page, f"Skipped {third}")
    assert labelled(torn) == {first: "benign", second: "malicious"}


def test_two_analysts_get_different_cases_and_a_conflict_is_shown(torn, console, visit):
    one = console(torn)
    case = on_show(one)
    other = visit()
    assert (second := on_show(other)) != case
    other.reload()
    assert on_show(other) == second
    button(other, "You").click()
    other.get_by_label("Your name").fill("second analyst")
    other.keyboard.press("Enter")
    eventually(lambda: "second%20analyst" in str(other.context.cookies()))
    other.goto(f"{other.url}?case={case}")
    button(other, "Malicious").click()
    sees(other, f"Labelled {case} malicious")
    one.keyboard.press("b")
    sees(one, "your label conflicts with another")
    sees(one, "Analysts gave this case different labels")
    sees(one, "second analyst")
    assert [label.verdict for label in torn.show(case).labels] == ["malicious", "benign"]
    button(one, "Malicious").click()
    sees(one, f"Labelled {case} malicious")
    assert decided(torn)[case].status == "settled"


def test_a_case_becomes_a_rule_that_is_tested_edited_and_retired(open_workspace, console):
    workspace = open_workspace()
    cases = [alert(1, "Scan", user="scanner"), alert(2, "Scan", user="root", zone="outside")]
    workspace.add(cases)
    workspace.run(votes=votes(cases, "b", "b", "m"))
    workspace.label("c2", "malicious", learn=False)
    page = console(workspace, path="?case=c1")
    page.get_by_label("Reason").fill("Our scanner is harmless.")
    button(page, "Make this a rule").click()
    expect(page.get_by_label("Text", exact=True)).to_have_value("Our scanner is harmless.")
    when = page.get_by_role("textbox", name="Only when")
    expect(when).to_have_value('title = "Scan" and alert.user = "scanner"')
    page.get_by_role("combobox", name="Verdict").click()
    page.get_by_role("option", name="benign").click()
    when.fill("title = Scan")
    when.press("Enter")
    sees(page, "Dismisses attacks")
    expect(button(page, "Activate")).to_be_disabled()
    when.fill("user = scanner")
    when.press("Enter")
    sees(page, "matches 1 case")
    button(page, "Activate").click()
    sees(page, "Rule 1 is active. It cleared 1 waiting case")
    assert (decided(workspace)["c1"].decided_by, workspace.rules.get(1).cases) == ("rule", ["c1"])
    go(page, "Rules")
    button(page, "Edit or test").click()
    page.get_by_label("Text", exact=True).fill("The scanner is ours.")
    page.get_by_role("dialog").get_by_role("button", name="Activate").click()
    sees(page, "Rule 1 is active")
    button(page, "History").click()
    sees(page, "Version 2")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Retire", exact=True).click()
    sees(page, "Rule 1 is retired")
    assert [rule.text for rule in workspace.rules.history(1)][1:] == ["The scanner is ours."] * 2


def test_feedback_is_previewed_imported_and_undone(torn, console, tmp_path):
    (file := tmp_path / "week.csv").write_text("id;verdict;rule\nc0;TP;Be wary.\nc1;perhaps;\n")
    page = console(torn, path="rules")
    page.get_by_role("tab", name="Import feedback").click()
    page.locator("input[type=file]").set_input_files(file)
    sees(page, "1 new label, 0 unchanged, 1 rule, 1 row rejected")
    assert labelled(torn) == {}
    page.get_by_role("button", name="Import", exact=True).click()
    sees(page, "Imported 1 label and 1 rule")
    assert labelled(torn) == {"c0": "malicious"}
    button(page, "Undo this import").click()
    sees(page, "Import 1 is undone")
    assert labelled(torn) == {}


def test_a_run_survives_its_tab_and_lets_labels_through(
    open_workspace, console, visit, server, tmp_path
):
    workspace, go_on = open_workspace(server.member(runs=1)), threading.Event()
    server.reply = lambda request: go_on.wait(120) and answer("malicious")
    page = console(workspace, path="cases")
    sees(page, "There are no cases yet")
    page.get_by_role("tab", name="Add alerts").click()
    page.locator("input[type=file]").set_input_files(write_lines(tmp_path / "a.json", distinct(3)))
    button(page, "Add and run").click()
    sees(page, "Voting: 0 of 3")
    page.close()
    page = visit("cases?case=c0")
    button(page, "Benign").click()
    sees(page, "Labelled c0 benign")
    go_on.set()
    sees(page, "2 escalations")
    go(page, "Escalations")
    button(page, "Acknowledge").first.click()
    sees(page, "Acknowledged 1 case")
    go(page, "Cases")
    page.get_by_label("Words in the id").fill("case-2-")
    page.keyboard.press("Enter")
    expect(page.locator(".list tr")).to_have_count(2)
    button(page, "Download").click()
    with page.expect_download() as download:
        button(page, "JSONL").click()
    found = json.loads(download.value.path().read_text())
    assert (found["id"], found["verdict"]) == ("c2", "malicious")


def test_hostile_text_stays_text(open_workspace, console, server, tmp_path):
    url = server.url
    hostile = f"![x]({url}/a) <img src='{url}/b'> [link]({url}/c) \"><img src={url}/d> {url}/e"
    workspace = open_workspace()
    cases = [
        alert(n, hostile, n, user=f"user{n}", command=hostile + "x" * n, **{hostile: n})
        | {"id": f"{n} {hostile}"}
        for n in (1, 2)
    ]
    workspace.add(cases)
    cast = [
        v | {"rationale": hostile, "model": v["model"] + hostile} for v in votes(cases, "b", "m")
    ]
    workspace.run(votes=cast)
    workspace.evaluate(cases, votes=cast)
    workspace.label(cases[0]["id"], "benign", hostile, rule=hostile, analyst=hostile)
    workspace.rules.add(f"{hostile} too", when="user exists")
    page = console(workspace)

    def inert(text):
        sees(page, text)
        assert page.locator(f"a[href^='{url}'], img[src*='{url}']").count() == 0

    inert("% alike")
    button(page, "Make this a rule").click()
    inert("Its condition matches")
    page.keyboard.press("Escape")
    button(page, "Malicious").click()
    inert("Labelled 2 ![x]")
    for name, text in (
        ("Escalations", "Acknowledge"),
        ("Cases", "An analyst"),
        ("Rules", "Rule 1, by"),
    ):
        go(page, name)
        inert(text)
    page.get_by_role("tab", name="Import feedback").click()
    rows = [
        {"id": hostile, "verdict": "FP", "rule": hostile + "!"},
        {"id": "1", "verdict": hostile},
    ]
    page.locator("input[type=file]").set_input_files(write_lines(tmp_path / "f.jsonl", rows))
    inert("1 row rejected")
    go(page, "Insights")
    expect(page.locator("[data-testid=stVegaLiteChart]")).to_have_count(4)
    for name, text in (
        ("Evaluations", "Flips"),
        ("Gray-zone map", "such as"),
        ("Drift", "Refresh"),
    ):
        page.get_by_role("tab", name=name).click()
        inert(text)
    page.goto(page.url.replace("insights", f"cases?case={quote(hostile)}"))
    inert("There is no case")
    assert server.fetched == []


def test_a_spot_check_is_blind(open_workspace, console):
    workspace = open_workspace("[memory]\nspot_check_rate = 1\n")
    workspace.add([alert(1)])
    workspace.run(votes=votes([alert(1)], "m", "m"))
    page = console(workspace, path="spot_checks")
    sees(page, "judge it blind")
    assert "I say" not in page.content() and "best guess" not in page.content()
    button(page, "Benign").click()
    sees(page, "The machine said malicious")
    assert (workspace.trust()[0].checks, workspace.trust()[0].errors) == (1, 1)


def test_a_failing_member_and_stuck_cases_show_on_any_page(open_workspace, console, server):
    workspace = open_workspace(server.member(runs=1))
    server.reply = lambda request: "I cannot say."
    workspace.add(distinct(2))
    workspace.run()
    page = console(workspace, path="novel")
    for text in ("2 cases pending", "Failing", "openai/scripted", "Nothing novel waits"):
        sees(page, text)


def test_a_rule_of_text_alone_is_voted_on_after_its_cost_is_shown(open_workspace, console, server):
    workspace = open_workspace(server.member(runs=1))
    server.reply = lambda request: answer(
        "benign" if "always harmless" in request.text else "malicious"
    )
    workspace.add([alert(1)])
    workspace.label("c1", "malicious", learn=False)
    page = console(workspace, path="rules")
    button(page, "New rule").click()
    page.get_by_label("Text", exact=True).fill("Backups are always harmless.")
    page.keyboard.press("Control+Enter")
    page.get_by_text("Test it with the committee").click()
    expect(button(page, "Make 2 calls. Cost: unknown")).to_be_visible()
    assert server.requests == []
    button(page, "Make 2 calls").click()
    sees(page, "Dismisses attacks")
    page.get_by_label("To insist").fill("That label was wrong.")
    page.keyboard.press("Enter")
    button(page, "Activate").click()
    sees(page, "Override: That label was wrong.")
    assert len(server.requests) == 2
