from support import alert, standings, votes

CHAIN = [
    alert(1, "Phish", 0, user="clerk", host="pc-1", severity="low"),
    alert(2, "Dump", 60, user="admin", host="pc-1", severity="critical"),
    alert(3, "Wiper", 200, user="admin", host="fs-1", severity="high"),
]
APART = [
    alert(4, "Phish", 10, user="other", host="pc-2", severity="low"),
    alert(5, "Miner", 2000, user="admin", host="pc-1", severity="medium"),
]


def escalate(workspace, cases):
    workspace.add(cases)
    workspace.run(votes=votes(cases, "m", "m"))
    return workspace.review


def test_escalations_that_share_entities_and_time_are_one_incident(workspace):
    review = escalate(workspace, CHAIN + APART)
    review.label(["c5"], "malicious", "It mines.", analyst="first")
    chain, miner, phish = review.escalations()
    assert [[d.id for d in review.escalated(i)] for i in (chain, miner, phish)] == [
        ["c1", "c2", "c3"],
        ["c5"],
        ["c4"],
    ]
    assert (chain.title, chain.severity) == ("Dump", "critical")
    assert chain.entities == {"host": ["pc-1", "fs-1"], "user": ["admin", "clerk"]}
    assert chain.kinds == [("Phish", 1), ("Dump", 1), ("Wiper", 1)]
    assert chain.why == "Every valid vote (2) says malicious. One vote says: I say m."
    assert miner.why == "first labelled it malicious. It mines."


def test_only_what_was_seen_is_acknowledged_and_that_can_be_taken_back(workspace):
    review = escalate(workspace, CHAIN[:2])
    (seen,) = review.escalations()
    escalate(workspace, CHAIN[2:])
    before, version = standings(workspace), review.version()
    assert review.acknowledge(seen, analyst="first") == 2
    assert [d.id for d in workspace.escalations()] == ["c3"] and review.version() != version
    (done,) = review.acknowledgements()
    assert (done.analyst, done.incident.cases, done.incident.title) == ("first", 2, "Dump")
    assert review.unacknowledge(done) == 2
    assert (standings(workspace), review.acknowledgements()) == (before, [])
    review.acknowledge(["c1"], analyst="second")
    assert (review.unacknowledge(done), len(workspace.escalations())) == (0, 2)


def test_an_incident_keeps_a_spot_checks_votes_hidden(open_workspace):
    review = escalate(open_workspace("[memory]\nspot_check_rate = 1"), CHAIN[:1])
    (incident,) = review.escalations()
    assert "I say" not in incident.why and review.escalated(incident)[0].verdict is None
