import json
import threading
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from browsing import button, go, labelled, on_show, sees
from support import alert, answer, decided, distinct, eventually, votes, write_lines


@pytest.fixture
def torn(open_workspace):
    """Four split cases that have nothing in common."""
    workspace = open_workspace()
    workspace.add(distinct(4))
    workspace.run(votes=votes(distinct(4), "b", "m"))
    return workspace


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
