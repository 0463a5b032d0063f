import pytest

from support import alert, votes
from triage import Filter


def titles(events):
    return [(event.first.title, event.cases, event.first.verdict) for event in events]


@pytest.mark.parametrize("busy", [200, 2])
def test_the_timeline_has_the_alerts_on_the_same_entities(workspace, monkeypatch, busy):
    monkeypatch.setattr("triage.review.story._BUSY", busy)
    cases = [
        alert(0, "Last month", -40_000),
        *(alert(n, minutes=100 * n) for n in (1, 2, 3)),
        alert(4, "Elsewhere", 350, user="other", host="web-1"),
        alert(5, "Dump", 400, user="newcomer"),
        alert(6, "Upload", 400, user="newcomer", host="fs-1"),
    ]
    workspace.add(cases)
    workspace.run(votes=votes(cases[:6], "b", "b") + votes(cases[6:], "m", "m"))
    story = workspace.review.story("c5")
    assert [(e.name, e.seen) for e in story.entities] == [("user newcomer", 0), ("host db-1", 4)]
    assert titles(story.before) == [("Failed login", 3, "benign")]
    assert titles(story.after) == [("Upload", 1, "malicious")]
    assert (story.before[0].shared, story.after[0].shared) == (["host db-1"], ["user newcomer"])


def test_a_story_gives_away_no_spot_check(open_workspace):
    workspace = open_workspace("[memory]\nspot_check_rate = 1")
    cases = [alert(1), alert(2, "Dump")]
    workspace.add(cases)
    workspace.run(votes=votes(cases, "b", "b"))
    workspace.label("c2", "benign", learn=False)
    assert titles(workspace.review.story("c2").before) == [("Failed login", 1, None)]
    assert titles(workspace.review.story("c1").after) == [("Dump", 1, None)]


def test_a_value_is_rare_only_where_the_kind_has_usual_ones(workspace):
    usual = [alert(n, ticket=f"t{n}", log=f"sshd[{4000 + n}]: failed") for n in range(8)]
    odd = alert(8, zone="outside", ticket="new", log="sshd[4099]: failed")
    workspace.add([*usual, odd, alert(9, zone="outside"), alert(-1, "Scan", zone="outside")])
    workspace.recall()
    rarity = workspace.review.story("c8").rarity
    assert (rarity.compared, rarity.rare) == (8, {"alert.zone"})
    assert [rarity.seen.get(f"alert.{name}") for name in ("zone", "log", "pid")] == [0, 8, None]


def test_a_case_without_a_time_or_a_run_has_a_story(workspace):
    workspace.add([{"id": n, "title": f"Alert {n}", "host": "db-1"} for n in "ab"])
    assert workspace.review.story("a").entities == []
    workspace.recall()
    assert titles(workspace.review.story("a").after) == [("Alert b", 1, None)]


def test_a_link_back_is_only_ever_a_web_address(open_workspace):
    workspace = open_workspace(
        '[[source]]\nname = "edr"\nrecognise = ["uid"]\nid = ["uid"]\n'
        'link_template = "https://edr.example/alerts/{id}"\n'
    )
    refused = [
        "javascript:alert(1)",
        "//x.example",
        "https://a.example@x.example",
        "data:,https://a",
    ]
    portal = "https://portal.example:8443/a?id=1#b"
    workspace.add([{"id": f"c{n}", "n": n, "alert_url": url} for n, url in enumerate(refused)])
    workspace.add([{"id": "phish", "url": "https://x.example"}, {"uid": "a/b c", "n": 1}])
    workspace.add([{"SystemAlertId": "s1", "AlertName": "Spray", "AlertLink": portal}])
    links = {d.id: workspace.review.story(d.ref).link for d in workspace.review.search(Filter())}
    assert {name: link for name, link in links.items() if link} == {
        "s1": (portal, "portal.example"),
        "a/b c": ("https://edr.example/alerts/a%2Fb%20c", "edr.example"),
    }
