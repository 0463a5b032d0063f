from playwright.sync_api import expect

from browsing import button, go, labelled, sees
from support import alert, answer, decided, distinct, votes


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
    sees(page, "No label backs it")
    button(page, "Activate").click()
    sees(page, "Rule 1 is active. It cleared 1 waiting case")
    assert (decided(workspace)["c1"].decided_by, workspace.rules.get(1).cases) == ("rule", ["c1"])
    go(page, "Rules")
    button(page, "Edit or test").click()
    activate = page.get_by_role("dialog").get_by_role("button", name="Activate")
    expect(activate).to_be_enabled()
    when.fill("title exists and user != root")
    activate.click()
    sees(page, "No case moves")
    page.get_by_label("Text", exact=True).fill("The scanner is ours.")
    page.get_by_label("Last day").fill("2099-01-31")
    page.keyboard.press("Enter")
    page.wait_for_timeout(2000)
    assert workspace.rules.get(1).version == 1, "a click on an untested change only tests it"
    activate.click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    button(page, "History").click()
    sees(page, "Last day: 2099-01-31")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Retire", exact=True).click()
    sees(page, "benign, provisional →")
    button(page, "Retire it").click()
    sees(page, "Rule 1 is retired")
    assert [rule.text for rule in workspace.rules.history(1)][1:] == ["The scanner is ours."] * 2


def test_feedback_is_previewed_imported_and_undone(open_workspace, console, tmp_path):
    torn = open_workspace()
    torn.add(distinct(4))
    torn.run(votes=votes(distinct(4), "b", "m"))
    file = tmp_path / "week.csv"
    file.write_text("id;verdict;rule\nc0;TP;Be wary.\nc1;perhaps;\nc2;perhaps;\n")
    page = console(torn, path="rules")
    page.get_by_role("tab", name="Import feedback").click()
    page.locator("input[type=file]").set_input_files(file)
    sees(page, "1 new label, 0 unchanged, 1 rule, 2 rows rejected")
    page.get_by_role("combobox", name="Rule").click()
    page.get_by_role("option", name="(none)").click()
    sees(page, "1 new label, 0 unchanged, 0 rules")
    expect(page.get_by_text("add it to your other words")).to_have_count(1)
    page.get_by_label("Your other words for benign").fill("fine, Perhaps")
    page.keyboard.press("Enter")
    sees(page, "3 new labels, 0 unchanged, 0 rules, 0 rows rejected")
    assert labelled(torn) == {}
    page.get_by_role("button", name="Import", exact=True).click()
    sees(page, "Imported 3 labels and 0 rules")
    assert labelled(torn) == {"c0": "malicious", "c1": "benign", "c2": "benign"}
    button(page, "Undo this import").click()
    sees(page, "It withdraws 3 labels")
    button(page, "Undo it").click()
    sees(page, "Import 1 is undone")
    assert labelled(torn) == {}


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
