import json
import re
import threading
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from browsing import button, go, labelled, on_show, sees
from support import alert, answer, decided, distinct, eventually, triage, votes, write_lines


@pytest.fixture
def torn(open_workspace):
    """Four split cases that have nothing in common."""
    workspace = open_workspace()
    workspace.add(distinct(4))
    workspace.run(votes=votes(distinct(4), "b", "m"))
    return workspace


def press(page, key):
    """As someone who has read the case."""
    page.wait_for_selector("body[data-seen=true]:has(.st-key-late-text input)", state="attached")
    page.keyboard.press(key)


def test_a_key_labels_resolves_twins_and_is_undone(open_workspace, console):
    workspace = open_workspace()
    agreed, split = distinct(1)[0], alert(2, "Torn", severity="high")
    workspace.add([agreed, split, *(alert(n, "Torn", severity="high") for n in (4, 24))])
    workspace.run(votes=votes([agreed], "b", "b") + votes([split], "b", "m"))
    page = console(workspace, name=None)
    page.get_by_label("Your name").fill("Émile")
    page.keyboard.press("Enter")
    for text in ("Torn", "high severity", "stands for 3 cases", "svc-backup", "I say m."):
        expect(page.get_by_text(text).first).to_be_in_viewport()
    expect(button(page, "Malicious")).to_be_in_viewport()
    button(page, "Terms").click()
    sees(page, "A flip is one member disagreeing with itself")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    press(page, "/")
    page.keyboard.type("bad, seen before")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Reason")).not_to_be_focused()
    press(page, "m")
    for text in ("That resolved 2 other cases: c4, c24", "Nothing disagrees", "3 escalations"):
        sees(page, text)
    (label,) = workspace.show("c2").labels
    assert (label.reason, label.analyst) == ("bad, seen before", "Émile")
    go(page, "Novel")
    sees(page, "Nothing novel waits")
    expect(button(page, "Undo")).to_be_disabled()
    go(page, "Review")
    sees(page, "Nothing disagrees")
    press(page, "u")
    sees(page, "Undid the label on c2")
    assert (on_show(page), workspace.totals().by_lane["disagreement"]) == ("c2", 3)
    page.get_by_label("Filter").fill("c2")
    page.keyboard.press("Enter")
    page.get_by_text("Label all 2").click()
    workspace.label("c24", "malicious", analyst="tier-2", learn=False)
    button(page, "Benign").click()
    sees(page, "Labelled 1 case benign. On c24, your label conflicts with another")
    expect(page.locator(".outcome")).not_to_contain_text("Done")
    assert (labelled(workspace), workspace.show("c4").labels) == ({"c2": "benign"}, [])
    page.reload()
    on_show(page)


def test_typing_never_runs_as_shortcuts(torn, console):
    page, words = console(torn), "must be some bad user, sums up"
    first = on_show(page)
    press(page, "m")
    page.keyboard.type(f"/{words}", delay=40)
    page.keyboard.press("Enter")
    sees(page, f"Added the reason to your label on {first}")
    assert torn.show(first).labels[-1].reason == words
    second = on_show(page, first)
    press(page, "s")
    page.keyboard.type(f"/{words}", delay=40)
    third = on_show(page, second)
    expect(page.get_by_label("Reason")).to_have_value(words)
    page.keyboard.press("Escape")
    expect(page.get_by_label("Reason")).not_to_be_focused()
    page.keyboard.type(f"a {words}", delay=40)
    assert labelled(torn) == {first: "malicious"}
    page.wait_for_timeout(800)
    # In one go, so that the second key comes before any redraw, however slow this machine is.
    page.evaluate(
        "[['b', 66], ['m', 77]].forEach(([key, keyCode]) => ['keydown', 'keyup'].forEach(type =>"
        "document.body.dispatchEvent(new KeyboardEvent(type, "
        "{key, keyCode, code: 'Key' + key.toUpperCase(), bubbles: true}))))"
    )
    on_show(page, third)
    expect(page.get_by_label("Reason")).to_have_value("")
    assert labelled(torn) == {first: "malicious", third: "benign"}
    assert [label.reason for label in torn.show(third).labels] == [words]


def test_skip_park_filter_and_link(torn, console, visit):
    page = console(torn)
    first = on_show(page)
    press(page, "m")
    page.keyboard.press("u")
    sees(page, f"Undid the label on {first}")
    press(page, "s")
    second = on_show(page, first)
    button(page, "Needs more information").click()
    expect(page.get_by_label("What is missing?")).to_be_focused()
    page.keyboard.type("Who owns it?")
    button(page, "Park it").click()
    sees(page, "1 parked")
    assert second not in [item.id for item in torn.queue()]
    page.get_by_label("Filter").fill(f"CASE-{first[1]}-")
    page.keyboard.press("Enter")
    expect(page.locator(".case-id")).to_have_text(first)
    linked = visit(f"cases?case={second}")
    sees(linked, "Who owns it?")
    go(linked, "My work")
    sees(linked, f"({second}): Who owns it?")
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
    page.wait_for_selector("body[data-seen=true]", state="attached")
    page.keyboard.down("m")
    third = on_show(page, second)
    page.wait_for_selector("body[data-seen=true]", state="attached")
    page.keyboard.down("m")
    page.keyboard.up("m")
    press(page, "s")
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
    press(one, "b")
    sees(one, "your label conflicts with another")
    sees(one, "Analysts gave this case different labels")
    sees(one, "second analyst")
    assert [label.verdict for label in torn.show(case).labels] == ["malicious", "benign"]
    button(one, "Malicious").click()
    sees(one, f"Labelled {case} malicious")
    assert decided(torn)[case].status == "settled"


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
    listing, attacks = visit("cases"), visit("escalations")
    sees(listing, "3 cases match")
    sees(attacks, "No escalation waits")
    page = visit("cases?case=c0")
    button(page, "Benign").click()
    sees(page, "Labelled c0 benign")
    go_on.set()
    sees(page, "2 escalations")
    expect(listing.locator(".list .alarm")).to_have_count(2)
    expect(listing.locator(".list")).to_contain_text("tier-1")
    expect(attacks.locator(".incident")).to_have_count(2)
    for take_back in ("Undo", "Put back"):
        button(attacks, "Acknowledge").first.click()
        sees(attacks, "Acknowledged 1 case")
        assert len(workspace.escalations()) == 1
        if take_back == "Put back":
            attacks.get_by_role("tab", name="Acknowledged").click()
            sees(attacks, "Taken by")
        button(attacks, take_back).click()
        sees(attacks, "2 escalations")
    listing.get_by_label("Words in the id").fill("case-2-")
    listing.keyboard.press("Enter")
    sees(listing, "1 case matches")
    button(listing, "Download").click()
    with listing.expect_download() as download:
        button(listing, "JSONL").click()
    found = json.loads(download.value.path().read_text())
    assert (found["id"], found["verdict"]) == ("c2", "malicious")


def test_the_first_screen_leads_to_a_run_and_tells_the_truth_about_it(
    open_workspace, console, server, tmp_path
):
    def run_on(name, records):
        page.locator("input[type=file]").set_input_files(write_lines(tmp_path / name, records))
        button(page, "Add and run").click()

    workspace, go_on = open_workspace(), threading.Event()
    page = console(workspace)
    sees(page, "Run your first alerts")
    button(page, "Run on the open cases").click()
    sees(page, "Not done There is no committee. Name a model, or tick")
    page.get_by_label("Models that vote").fill("openai/scripted")
    page.get_by_label("Their server").fill(f"{server.url}/v1")
    button(page, "Name the committee").click()
    sees(page, "The committee is openai/scripted")
    expect(button(page, "Name the committee")).to_have_count(0)
    run_on("empty.jsonl", [])
    expect(page.locator(".outcome")).to_contain_text("Not done")
    page.reload()
    server.reply = lambda request: ("case-0-" in request.case or go_on.wait(120)) and "Who knows?"
    run_on("alerts.jsonl", distinct(2))
    expect(page.locator(".run").first).to_contain_text(
        re.compile("Running.*openai/scripted: ", re.S)
    )
    button(page, "Stop").click()
    expect(page.locator(".run").first).to_contain_text("Stopped")
    go_on.set()
    button(page, "Run on the open cases").click()
    expect(page.locator(".run").first).to_contain_text("Failed No vote was valid")
    sees(page, "⚠ Failing")
    server.reply = lambda request: answer(("benign", "malicious")[request.repeat % 2])
    button(page, "Run on the open cases").click()
    on_show(page)
    expect(page.get_by_text("⚠ Failing")).to_have_count(0)


def test_every_page_fits_a_phone_and_insights_say_how_old_they_are(
    open_workspace, console, tmp_path
):
    workspace = open_workspace()
    cases = [
        alert(1, "Phish opened", 0) | {"alert_url": "https://edr.example/a/1"},
        alert(2, "Credentials dumped", 90),
    ]
    workspace.add(cases)
    workspace.run(votes=votes(cases[:1], "b", "m") + votes(cases[1:], "m", "m"))
    files = [write_lines(tmp_path / "c.jsonl", cases), "--votes"]
    triage(
        workspace.folder, "eval", *files, write_lines(tmp_path / "v.jsonl", votes(cases, "b", "m"))
    )
    page = console(workspace)
    expect(page.locator(".timeline")).to_contain_text(re.compile("This case.*dumped.*malic", re.S))
    link = page.get_by_role("link", name="Open in its product")
    expect(link).to_have_attribute("href", "https://edr.example/a/1")
    go(page, "Insights")
    page.get_by_role("tab", name="Gray-zone map").click()
    sees(page, "such as")
    workspace.review.label(["c2"], "malicious", "It is Mimikatz.", analyst="tier-1")
    sees(page, "Out of date")
    button(page, "Refresh").click()
    expect(page.get_by_text("Out of date")).to_have_count(0)
    page.get_by_role("tab", name="Evaluations").click()
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Open the report").click()
    expect(opened.value.frame_locator("iframe").get_by_text("Evaluation 1")).to_be_visible()
    home = page.url.removesuffix("insights")
    for width in (390, 800):
        page.set_viewport_size({"width": width, "height": 800})
        for path, text in (
            ("", "Timeline"),
            ("escalations", "db-1"),
            ("cases", "2 cases match"),
            ("my_work", "It is Mimikatz."),
            ("insights", "Work saved"),
        ):
            page.goto(home + path)
            sees(page, text)
            assert page.locator(".st-key-header").bounding_box()["height"] < 130
            main = page.get_by_test_id("stMain")
            assert main.evaluate("main => main.scrollWidth - main.clientWidth") == 0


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
        ("Escalations", "Why"),
        ("Cases", "An analyst"),
        ("My work", "Attacks labelled"),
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
    cases = [alert(1), alert(2, "Neighbour")]
    workspace.add(cases)
    workspace.run(votes=votes(cases, "m", "m"))
    page = console(workspace, path="spot_checks")
    sees(page, "judge it blind")
    expect(page.locator(".timeline")).to_contain_text("hidden")
    expect(button(page, "Make this a rule")).to_have_count(0)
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
    for text in ("2 cases pending", "⚠ Failing", "openai/scripted"):
        sees(page, text)
    open_workspace(server.member("openai/another", runs=1))
    expect(page.get_by_text("⚠ Failing")).to_have_count(0)
