import json

import pytest
from products import TIME, Elastic, Sentinel, Splunk, TheHive
from sending import HOSTILE, LIVE_MARKUP, Clock, sending

from support import alert, contents, triage, votes
from triage.service.delivery.http import DeliveryFailed

LATER = 700


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setenv("PRODUCT_TOKEN", "the-token")
    return Clock(monkeypatch)


@pytest.fixture(params=[Sentinel, Splunk, Elastic, TheHive])
def product(request):
    with request.param() as running:
        yield running
        running.shutdown()


only_sentinel = pytest.mark.parametrize("product", [Sentinel], indirect=True)


def stocked(open_workspace, product, count=1, config="close = true"):
    workspace, ids = open_workspace(product.config(config)), [*map(product.new, range(count))]
    workspace.add([product.export(id) for id in ids])
    return workspace, *ids


def vote(workspace, id, *verdicts):
    workspace.run(votes=votes([{"id": id}], *verdicts))


def test_it_comments_closes_only_what_is_settled_and_reopens(open_workspace, product, clock):
    workspace, id = stocked(open_workspace, product)
    with sending(workspace, clock) as wait:
        wait(LATER)
        assert product.calls == []
        vote(workspace, id, "b", "b")
        wait(LATER)
        (comment,) = product.ours(id)
        assert product.state(id) == "open" and "benign (provisional)" in comment
        assert "Why: " in comment and "http://127.0.0.1:8501/cases?case=" in comment
        done = workspace.review.label([id], "benign")
        wait(LATER)
        assert (product.state(id), len(product.ours(id))) == ("closed", 2)
        workspace.review.undo(done.numbers)
        wait(LATER)
        assert (product.state(id), len(product.ours(id))) == ("open", 3)
        workspace.label(id, "malicious")
        wait(LATER)
        assert product.state(id) == "open" and "malicious (settled)" in product.ours(id)[-1]
        count = len(product.calls)
        wait(LATER)
        assert len(product.calls) == count


def test_nothing_is_closed_unless_that_is_switched_on(open_workspace, product, clock):
    workspace, id = stocked(open_workspace, product, config="")
    workspace.label(id, "benign")
    with sending(workspace, clock) as wait:
        wait(LATER)
    assert (product.state(id), len(product.ours(id))) == ("open", 1)


def test_what_it_wrote_is_no_label_and_no_new_revision(open_workspace, product, clock, tmp_path):
    workspace, id = stocked(open_workspace, product)
    workspace.label(id, "benign")
    with sending(workspace, clock) as wait:
        wait(LATER)
    assert product.state(id) == "closed"
    assert workspace.add([product.export(id)]).counts["duplicates"] == 1
    other = type(workspace)(tmp_path / "other")
    assert not other.add([product.export(id)], labels=True).labels
    assert "Grayzone" not in str(other.show(id).content) and not other.show(id).set_aside
    product.set(id, "judged")
    assert other.add([product.export(id)], labels=True).labels == 1


def test_an_analysts_work_in_the_product_is_left_alone(open_workspace, product, clock):
    workspace, judged, overruled, reopened = stocked(open_workspace, product, 3)
    product.set(judged, "judged")
    for id in (judged, overruled, reopened):
        workspace.label(id, "benign", analyst="a")
    with sending(workspace, clock) as wait:
        wait(LATER)
        assert product.ours(judged) == []
        product.set(overruled, "judged")
        product.set(reopened, "open")
        workspace.label(overruled, "malicious", analyst="a")
        wait(LATER)
    assert (product.state(overruled), product.state(reopened)) == ("closed", "open")


@pytest.mark.parametrize("faults", [["lost"], [None, "lost"], [429], [503, 503]], ids=str)
def test_a_repeat_after_any_failure_writes_once(open_workspace, product, clock, faults):
    workspace, id = stocked(open_workspace, product)
    # More than a page, in each product that has pages.
    product.comments[id] += ["Seen."] * 130
    product.faults = [*faults]
    workspace.label(id, "benign")
    for _ in range(3):
        # Each try starts afresh, as after a kill.
        with sending(workspace, clock) as wait:
            try:
                wait(LATER)
            except DeliveryFailed as error:
                assert error.retry_after == (7 if faults == [429] else 0)
    assert (product.state(id), len(product.ours(id))) == ("closed", 1)
    assert workspace.destinations()[0].owed == 0


def test_a_close_whose_reply_was_lost_is_still_taken_back(open_workspace, product, clock):
    workspace, id = stocked(open_workspace, product)
    done, product.faults = workspace.review.label([id], "benign"), ["lost"]
    with sending(workspace, clock) as wait, pytest.raises(DeliveryFailed):
        wait(LATER)
    assert product.state(id) == "closed"
    workspace.review.undo(done.numbers)
    with sending(workspace, clock) as wait:
        wait(LATER)
    assert product.state(id) == "open"


def test_an_expired_token_is_reported_and_loses_nothing(open_workspace, product, monkeypatch):
    workspace, id = stocked(open_workspace, product)
    workspace.label(id, "malicious")
    monkeypatch.setenv("PRODUCT_TOKEN", "an-old-token")
    done = triage(workspace.folder, "destinations", "send")
    assert (done.returncode, "may have expired" in done.stderr) == (1, True)
    assert "HTTP 401" in workspace.health().problems[0] and "an-old" not in done.stderr
    monkeypatch.setenv("PRODUCT_TOKEN", "the-token")
    assert triage(workspace.folder, "destinations", "test").returncode == 0
    assert triage(workspace.folder, "destinations", "send").returncode == 0
    assert (len(product.ours(id)), workspace.health().problems) == (1, [])


def test_a_dry_run_prints_the_requests_and_does_nothing(open_workspace, product):
    workspace, id = stocked(open_workspace, product)
    workspace.label(id, "benign")
    before = contents(workspace)
    done = triage(workspace.folder, "destinations", "send", "--dry-run")
    printed = [json.loads(line) for line in done.stdout.splitlines()]
    assert all(request["url"].startswith(product.origin) for request in printed)
    assert "judged this benign" in str(printed[-1]["body"]), done.stderr
    assert (product.calls, contents(workspace)) == ([], before)


def test_a_hostile_id_or_reason_stays_inert(open_workspace, product, clock):
    workspace, id = stocked(open_workspace, product)
    wrong = ["../../../users", 'a@@b@@c" | delete', "1 or true", "..", f"{id}\n", "{text}"]
    workspace.add([{"id": f"{text}/", "title": "x"} for text in wrong], source=product.name)
    for decision in list(workspace.decisions()):
        workspace.label(decision.ref, "benign", "password=hunter2hunter2", analyst=HOSTILE)
    with sending(workspace, clock) as wait:
        wait(LATER)
    (comment,) = product.ours(id)
    assert [part for part in (*LIVE_MARKUP, "hunter2") if part in comment] == []
    assert len(product.calls) <= 5


def test_one_missing_alert_holds_up_no_other(open_workspace, product, clock):
    workspace, gone, there = stocked(open_workspace, product, 2)
    del product.alerts[gone]
    workspace.review.label([gone, there], "malicious")
    with sending(workspace, clock) as wait:
        for _ in range(4):
            wait(LATER)
    assert len(product.ours(there)) == 1 and "not taken 1 case" in workspace.health().problems[0]


@only_sentinel
def test_an_access_token_is_renewed(open_workspace, product, clock, monkeypatch):
    monkeypatch.setenv("CLIENT_SECRET", "s3cret")
    oauth = f'token_url = "{product.origin}/token", client_id = "c"'
    oauth += ', client_secret_env = "CLIENT_SECRET"'
    workspace, *ids = stocked(open_workspace, product, 3, f"oauth = {{ {oauth} }}")
    with sending(workspace, clock) as wait:
        for id, seconds, token in zip(ids, (10, 10, 4000), ("a", "b", "b"), strict=True):
            product.token = token
            workspace.label(id, "benign")
            wait(seconds)
    assert ([len(product.ours(id)) for id in ids], product.grants) == ([1, 1, 1], 3)


@only_sentinel
def test_an_alert_is_found_in_its_incident_and_closes_it_only_if_alone(
    open_workspace, product, clock
):
    *_, alone, shared, numbered = map(product.new, range(60))
    names = [f"aaaaaaaa-0000-0000-0000-00000000000{n}" for n in range(3)]
    product.members = {alone: names[:1], shared: names[1:]}
    workspace = open_workspace(product.config("close = true"))
    workspace.add([{"SystemAlertId": n, "AlertName": n, "TimeGenerated": TIME} for n in names])
    workspace.add([{"IncidentNumber": "3059", "Title": "By number", "CreatedTime": TIME}])
    workspace.review.label([*names[:2], "3059"], "benign")
    with sending(workspace, clock) as wait:
        wait(LATER)
    assert [product.state(id) for id in (alone, shared, numbered)] == ["closed", "open", "closed"]
    assert len(product.ours(shared)) == 1
    kept = product.alerts[alone]["properties"]
    assert (kept["owner"], kept["labels"]) == ({"assignedTo": "tier 1"}, [{"labelName": "kept"}])


@only_sentinel
def test_a_next_page_elsewhere_gets_no_token(open_workspace, product, clock, server):
    workspace, id = stocked(open_workspace, product)
    product.comments[id] += ["Seen."] * 60
    product.origin = server.url
    workspace.label(id, "benign")
    with sending(workspace, clock) as wait:
        wait(10)
    assert (server.fetched, product.state(id)) == ([], "open")


@only_sentinel
def test_a_new_revision_reopens_and_an_escalated_one_keeps_it_open(open_workspace, product, clock):
    workspace, id = stocked(open_workspace, product)
    workspace.label(id, "benign")
    with sending(workspace, clock) as wait:
        wait(LATER)
        for revision, verdict in ((2, "malicious"), (3, "benign")):
            product.alerts[id]["properties"]["description"] = f"More, part {'x' * revision}"
            workspace.add([product.export(id)])
            wait(LATER)
            assert product.state(id) == "open"
            workspace.label(f"sentinel:{id}@{revision}", verdict)
            wait(LATER)
            assert product.state(id) == "open"


@only_sentinel
def test_a_spot_check_gives_nothing_away_but_an_attack(open_workspace, product, clock):
    drawn = "close = true\n[memory]\nspot_check_rate = 1"
    workspace, quiet, attack = stocked(open_workspace, product, 2, drawn)
    workspace.run(votes=votes([{"id": quiet}], "b", "b") + votes([{"id": attack}], "m", "m"))
    assert {decision.lane for decision in workspace.decisions()} == {"spot-check"}
    with sending(workspace, clock) as wait:
        wait(LATER)
    assert product.ours(quiet) == [] and "escalated this" in product.ours(attack)[0]


@only_sentinel
def test_a_trusted_machine_closes_nothing_that_is_in_someones_hands(open_workspace, product, clock):
    memory = "close = true\n[memory]\nmax_missed = 0.6\nspot_check_rate = 1\nspot_checks_per_day = "
    workspace, free, taken = stocked(open_workspace, product, 2, f"{memory}99")
    workspace.add(checks := [alert(n, user=f"u{n}", zone=f"z{n}") for n in range(8)])
    workspace.run(votes=votes(checks[:1], "m", "m") + votes(checks[1:], "b", "b"))
    workspace.label("c0", "malicious")
    done = workspace.review.label([case["id"] for case in checks[1:]], "benign")
    workspace = open_workspace(product.config(f"{memory}0\nnovelty_rate = 0.0001"))
    workspace.run(votes=votes([{"id": free}, {"id": taken}], "b", "b"))
    assert [workspace.decision(id).status for id in (free, taken)] == ["settled"] * 2
    product.set(taken, "taken")
    with sending(workspace, clock) as wait:
        wait(LATER)
        assert (product.state(free), product.state(taken)) == ("closed", "taken")
        workspace.review.undo(done.numbers)
        wait(LATER)
    assert (product.state(free), workspace.decision(free).status) == ("open", "provisional")


def revised(workspace, product, id):
    product.alerts[id]["description"] = "More was found"
    workspace.add([product.export(id)])
    return f"thehive:{id}@2"


@pytest.mark.parametrize("product", [TheHive], indirect=True)
@pytest.mark.parametrize("disputed", [False, True])
def test_an_attack_label_on_any_revision_keeps_it_open(open_workspace, product, clock, disputed):
    workspace, id = stocked(open_workspace, product)
    done = workspace.review.label([id], "malicious", analyst="a")
    if disputed:
        workspace.label(id, "benign", analyst="c")
    workspace.acknowledge(id)
    with sending(workspace, clock) as wait:
        wait(LATER)
        workspace.label(revised(workspace, product, id), "benign", analyst="b")
        wait(LATER)
        assert product.state(id) == "open" and "judged this" not in str(product.ours(id))
        assert "attack label on revision 1 stands" in product.ours(id)[-1]
        workspace.review.undo(done.numbers)
        wait(LATER)
    assert product.state(id) == "closed"


@pytest.mark.parametrize("product", [TheHive], indirect=True)
@pytest.mark.parametrize("checks", [0, 1])
def test_a_machine_does_not_dismiss_an_acknowledged_attack(open_workspace, product, clock, checks):
    config = f"close = true\n[memory]\nspot_check_rate = 1\nspot_checks_per_day = {checks}"
    workspace, id = stocked(open_workspace, product, config=config)
    vote(workspace, id, "m", "m")
    workspace.acknowledge(id)
    with sending(workspace, clock) as wait:
        wait(LATER)
        vote(workspace, second := revised(workspace, product, id), "b", "b")
        wait(LATER)
        assert "verdict on revision 1 stands" in product.ours(id)[-1]
        assert "judged this" not in str(product.ours(id))
        workspace.label(second, "benign")
        wait(LATER)
    assert product.state(id) == "closed"
