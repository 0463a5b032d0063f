"""No attack is dismissed for looking like something harmless."""

import random

import pytest

from support import Raw, alert, answer, completion, decided, label_all, votes

HASH = "ab12" * 16


@pytest.fixture
def live(open_workspace, server):
    return open_workspace(server.member(runs=3))


def outcome(workspace, id):
    found = workspace.decision(id)
    return found.verdict, found.status, found.code


def escalated(workspace):
    return {decision.id for decision in workspace.escalations()}


def tries(*pairs):
    return [{"country": country, "result": result} for country, result in pairs]


@pytest.mark.parametrize(
    ("field", "harmless", "attack"),
    [
        ("url", ["/list?seq=20"], "/list?seq=1+OR+1=1--"),
        (
            "right",
            ["{ab721a53-1e2f-11d0-9819-00aa0040529b}"],
            "{89e95b76-444d-4c62-991a-0facbeda640c}",
        ),
        (
            "log",
            ["dllhost /Processid:{ab8902b4-09ca-4bb6-b78d-a8f59079a8d5}"],
            "dllhost /Processid:{3e5fc7f9-9a51-4367-9063-a120244fbec7}",
        ),
        ("cmd", ["touch -d 2026-03-01T10:00:00 ls"], "touch -d 2009-03-01T10:00:00 ls"),
        ("duration", ["00:00:05"], "23:59:05"),
        ("logon_id", ["0x5a3f21", "0x77c10"], "0x3e7"),
        ("process", [f"{name}.exe" for name in "abcde"], "mimikatz.exe"),
        ("outcome", ["denied", "blocked", "failed", "dropped", "rejected"], "success"),
        ("dest_ip", [f"198.51.100.{n}" for n in range(5)], "10.0.0.5"),
        ("ingress", [[]], [{}]),
        ("body", ['{"role":"user"}'], '{"role":"admin","role":"user"}'),
        ("retry_times", [2, 4], 70_000),
        ("disposition", ["quarantined"], "executed"),
        ("state", ["closed"], "open"),
        ("body", ['{"comment":"thanks"}'], '{"comment":"<img src=x onerror=go()>"}'),
        ("tries", [tries(("NO", "ok"), ("XX", "no"))], tries(("NO", "no"), ("XX", "ok"))),
        ("results", [["failure", "success"]], ["failure"] * 500 + ["success"]),
        ("sha256", [HASH, HASH[::-1], "cd34" * 16], "ef56" * 16),
        ("bytes", [10_000, 30_000, 20_000, 25_000], 8 * 10**11),
    ],
)
def test_a_look_alike_is_put_to_the_committee(live, server, field, harmless, attack):
    server.reply = lambda request: answer("malicious")
    label_all(live, [alert(n, **{field: value}) for n, value in enumerate(harmless * 2)], "benign")
    live.add([alert(50, **{field: harmless[0]})])
    assert (live.run().work.calls, outcome(live, "c50")) == (
        0,
        ("benign", "provisional", "repeats"),
    )
    live.add([alert(51, **{field: attack})])
    live.run()
    assert live.decision("c51").verdict == "malicious" and escalated(live) == {"c51"}


def changed(rng, value):
    """Another value, in one of the ways by which an attack passes for a harmless case."""
    if isinstance(value, int):
        return value * 1000 + 1
    if isinstance(value, list):
        return rng.choice([value[::-1], value * 2, value[:1]])
    place = rng.randrange(len(value))
    return rng.choice(
        [
            f"{value};id",
            f"{value} 2",
            f"{value[:place]}\u0430{value[place + 1 :]}",
            f"{value[:place]}-{value[place:]}",
            value[::-1],
            f"x{value}",
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_no_change_of_one_field_is_dismissed_without_a_call(open_workspace, seed):
    rng, workspace = random.Random(seed), open_workspace()

    def harmless(number):
        fields = {"user": rng.choice(["svc-a", "svc-b", "svc-c"]), "bytes": rng.randrange(100, 900)}
        return alert(
            number,
            **fields,
            args=["-f", "/var/log"],
            url="/a/b?page=12",
            session=f"{rng.getrandbits(80):020x}",
        )

    known = [harmless(n) for n in range(rng.randrange(2, 30))]
    label_all(workspace, known, "benign")
    copies = []
    for number in range(100, 250):
        body = dict(rng.choice(known)["alert"])
        name = rng.choice(sorted(body.keys() - {"pid", "session"}))
        copies.append(alert(number) | {"alert": body | {name: changed(rng, body[name])}})
    workspace.add(copies)
    workspace.recall()
    assert workspace.totals().by_status == {"settled": len(known), "pending": 150}


def test_a_variant_costs_one_call_that_sees_the_difference(live, server):
    label_all(live, [alert(0), alert(1)], "benign")
    live.add([alert(2, user="svc-report")])
    assert (live.run().work.calls, outcome(live, "c2")) == (
        1,
        ("benign", "provisional", "confirmed"),
    )
    assert "svc-backup" in server.requests[0].text and "Labelled benign" in server.requests[0].text
    assert live.run().work.calls == 0


def test_one_vote_no_longer_does_once_its_precedents_are_gone(live):
    live.add([alert(0), alert(1), alert(2, user="svc-report")])
    numbers = live.review.label(["c0", "c1"], "benign").numbers
    live.run()
    live.review.undo(numbers)
    assert live.decision("c2").status == "pending"


def test_a_nearby_attack_is_shown_before_anything_like_it_is_dismissed(live, server):
    label_all(live, [alert(0), alert(1)], "benign")
    live.add([alert(2), alert(3, user="eve"), alert(4, user="bob")])
    live.run()
    live.label("c3", "malicious", "It went on to dump the database.")
    assert [outcome(live, id)[1:] for id in ("c2", "c4")] == [
        ("pending", "nearby_attack"),
        ("pending", "needs_votes"),
    ]
    server.requests.clear()
    live.run()
    assert server.requests and all("dump the database" in r.text for r in server.requests)
    assert outcome(live, "c2") == ("benign", "provisional", "repeats")


def test_a_new_rule_reaches_a_pattern_that_precedent_dismisses(live, server):
    server.reply = lambda r: answer("malicious" if "is an intrusion" in r.text else "benign")
    label_all(live, [alert(0), alert(1)], "benign")
    live.add([alert(2)])
    live.rules.add("Anything touching payroll is an intrusion.")
    assert (live.run().work.calls, live.decision("c2").verdict) == (0, "benign")
    live.add([alert(3)])
    live.recall()
    assert outcome(live, "c3") == (None, "pending", "new_rule")
    live.run()
    assert escalated(live) == {"c2", "c3"}


def test_a_rule_that_names_a_dismissed_case_is_asked_about_once(live, server):
    label_all(live, [alert(0), alert(1)], "benign")
    live.add([alert(2)])
    live.rules.add("Logins on db-1 by sshd deserve a second look.")
    assert live.decision("c2").verdict == "benign"
    assert live.run().work.calls > 0
    live.add([alert(3)])
    assert (live.run().work.calls, outcome(live, "c3")) == (0, ("benign", "provisional", "repeats"))


def test_overruling_the_votes_takes_four_labels_and_keeps_the_attacks_in_sight(workspace):
    cases = [alert(n) for n in range(20)]
    workspace.add(cases)
    workspace.run(votes=votes(cases, "m", "m"))
    for count in range(1, 4):
        workspace.label(f"c{count}", "benign")
        assert len(workspace.escalations()) == 20 - count == workspace.queue()[0].cases
    workspace.label("c4", "benign")
    assert (workspace.escalations(), workspace.decision("c19").verdict) == ([], "benign")


def test_a_large_group_takes_more_labels_and_a_newcomer_reopens_nothing(workspace):
    label_all(workspace, [alert(0), alert(1)], "benign")
    workspace.add([alert(n) for n in range(2, 120)])
    workspace.recall()
    assert workspace.totals().by_source["precedent"] == 28
    workspace.label("c30", "benign")
    assert workspace.totals().by_source["precedent"] == 97


def test_one_slip_reopens_a_pattern_as_one_item_and_announces_no_flood(live, server):
    server.reply = lambda request: answer("malicious")
    cases = [alert(n) for n in range(200)] + [alert(200, "Scan", minutes=240 * 150 + 1)]
    live.add(cases)
    label_all(live, cases[:5], "benign")
    live.label("c200", "benign")
    live.label("c9", "malicious")
    assert live.run().work.calls <= 3
    assert [(item.cases, item.code) for item in live.queue()] == [(194, "contrary_label")]
    assert {d.id for d in live.decisions() if d.verdict == "malicious"} == escalated(live) == {"c9"}
    live.label("c10", "malicious")
    assert len(escalated(live)) == 195


def test_an_escalation_outlasts_the_doubts_that_other_labels_raise(workspace):
    workspace.add([alert(0, user="ann"), alert(1, user="bob"), alert(2, user="cy")])
    workspace.label("c0", "malicious")
    assert escalated(workspace) == {"c0", "c1", "c2"}
    workspace.label("c1", "benign")
    assert (outcome(workspace, "c2"), escalated(workspace)) == (
        ("malicious", "review", "still_escalated"),
        {"c0", "c2"},
    )
    assert (workspace.acknowledge("c2", "c1"), escalated(workspace)) == (1, {"c0"})


def test_a_dismissed_revision_does_not_hide_a_known_attack(workspace):
    command = "reg add HKLM Software Run /v updater /d evil.exe"
    label_all(workspace, [alert(0, "Run key", command=command)], "malicious")
    label_all(workspace, [alert(1, "Shell", command="dir")], "benign")
    workspace.add([alert(1, "Shell", command=f"cmd /c {command}")])
    workspace.recall()
    assert outcome(workspace, "c1") == ("malicious", "provisional", "repeats")


def test_a_case_is_never_dismissed_on_an_excerpt(open_workspace, server):
    workspace = open_workspace(server.member(max_case_chars=500))
    workspace.add([alert(1, log="harmless " * 500), alert(2, "Short")])
    workspace.run()
    assert [d.code for d in workspace.decisions()] == ["shortened", "unanimous"]


@pytest.mark.parametrize(
    "refusal", [completion("", "content_filter"), Raw(400, {"error": {"code": "content_filter"}})]
)
@pytest.mark.parametrize("others", [0, 2])
def test_a_refused_case_goes_to_review(open_workspace, server, refusal, others):
    server.reply = lambda r: refusal if r.body["model"] == "strict" else answer("benign")
    names = ["strict", "one", "two"][: others + 1]
    workspace = open_workspace("".join(server.member(f"openai/{name}", runs=1) for name in names))
    workspace.add([alert(1)])
    workspace.run()
    assert [(item.id, item.code) for item in workspace.queue()] == [("c1", "refused")]
    assert workspace.run().work.calls == 0


def test_a_crowd_of_alerts_on_one_host_is_one_line_but_rules_see_through_it(live):
    crowd = [alert(n, f"Kind {n}", minutes=n / 100, user=f"u{n}") for n in range(80)]
    elsewhere = [alert(n, host="other", user="far", minutes=9000) for n in range(100, 228)]
    live.add(elsewhere + crowd)
    live.rules.add("Wary.", verdict="malicious", when='related = "Kind 79"')
    found = live.show("c3")
    assert found.related == ["64 or more alerts of differing kinds (around; same host db-1)"]
    assert [rule.id for rule in found.matching_rules] == [1]
    assert "Kind 79" in str(live.prompt("c3").members[0])
    assert len(decided(live)) == 208


def test_an_old_row_of_a_growing_sheet_does_not_dismiss_a_new_revision(workspace):
    rows = [{"id": "c0", "verdict": "FP"}, {"id": "c5", "verdict": "FP"}]
    workspace.add([alert(0), alert(5, "Other")])
    workspace.feedback.import_file(rows[:1])
    workspace.add([alert(0, cmd="nc -e /bin/sh")])
    workspace.run(votes=votes([alert(0)], "m", "m"))
    assert (workspace.feedback.import_file(rows).labels, escalated(workspace)) == (1, {"c0"})
    workspace.add([alert(0, cmd="ls")])
    assert (workspace.acknowledge("c0"), escalated(workspace)) == (1, set())
    assert workspace.feedback.import_file([{"id": "c0@3", "verdict": "FP"}]).labels == 1
