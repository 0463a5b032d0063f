import json
import random

import pytest

from support import alert, decided, triage, votes

USERS, HOSTS = ["ann", "bob", "cy", "scanner"], ["web-a", "web-b", "db-a"]


def labelled_workspace(workspace, verdict_of, count=160, seed=0):
    rng = random.Random(seed)
    cases = [
        alert(
            n,
            rng.choice(["Scan", "Login"]),
            user=rng.choice(USERS),
            host=rng.choice(HOSTS),
            ticket_id=n // 8,
        )
        for n in range(count)
    ]
    workspace.add(cases)
    workspace.feedback.import_file(
        [{"id": c["id"], "verdict": verdict_of(c, rng)} for c in cases[20:]]
    )
    return workspace


def policy(case, rng):
    return (
        "benign" if (case["title"], case["alert"]["user"]) == ("Scan", "scanner") else "malicious"
    )


def test_a_policy_is_found_with_its_counter_example(open_workspace):
    workspace = labelled_workspace(open_workspace(), policy)
    slip = next(
        d.id for d in workspace.decisions() if d.decided_by == "analyst" and d.verdict == "benign"
    )
    workspace.label(slip, "malicious", learn=False)
    (found,) = (p for p in workspace.rules.propose() if p.verdict == "benign")
    assert (found.when, found.counter_examples) == (
        'title = "Scan" and alert.user = "scanner"',
        [slip],
    )
    assert 1 / found.support < found.error_bound < 0.5
    printed = json.loads(triage(workspace.folder, "rules", "propose", "--json", "--draft").stdout)
    assert [p["when"] for p in printed] == [rule.when for rule in workspace.rules.list()]
    assert found.when not in [p.when for p in workspace.rules.propose()]


@pytest.mark.parametrize(
    "verdict_of",
    [
        lambda case, rng: rng.choice(["benign", "malicious"]),
        lambda case, rng: "benign" if case["alert"]["ticket_id"] % 2 else "malicious",
        lambda case, rng: "benign" if case["alert"]["pid"] < 1090 else "malicious",
    ],
    ids=["chance", "an id", "a time"],
)
def test_nothing_rests_on_chance_an_id_or_a_time(open_workspace, verdict_of):
    assert labelled_workspace(open_workspace(), verdict_of).rules.propose() == []


CHATTER = [
    "see INC0012345",
    "same as yesterday",
    "Checked with the user, closing.",
    "dup of 4711",
    "is this really ours?",
    "ok",
    "Called the user twice and left a voicemail",
    "We should really tune this someday",
    "Talked to Bob, he says it's fine",
    "https://tickets.example/42",
]


def test_comments_become_drafts_with_conditions_and_only_useful_ones_turn_on(open_workspace):
    workspace = open_workspace()
    scans = [alert(n, "Port scan", user="nessus", host=f"h{n}") for n in range(6)]
    others = [alert(6, "Port scan", user="eve"), alert(7, "Disk full", cause="backup job")]
    chatty = [alert(10 + n, f"Kind {n % 2}") for n in range(len(CHATTER))]
    workspace.add(cases := [*scans, *others, *chatty])
    workspace.run(votes=votes(cases, "b", "m"))
    rows = [
        {"id": "c7", "verdict": "FP", "comment": "The nightly backup job fills this disk."},
        *({"id": f"c{n}", "verdict": "FP", "comment": "Our weekly Nessus scan."} for n in (0, 1)),
        {"id": "c6", "verdict": "TP"},
        *(
            {"id": c["id"], "verdict": "FP", "comment": text}
            for c, text in zip(chatty, CHATTER, strict=True)
        ),
    ]
    shown = workspace.feedback.import_file(rows, activate=lambda work: True, dry_run=True)
    done = workspace.feedback.import_file(rows, activate=lambda work: True)
    for found in (shown, done):
        assert [(saved.rule.when, saved.rule.state) for saved in found.rules] == [
            ('title = "Port scan" and alert.user = "nessus"', "active"),
            ('title = "Disk full" and alert.cause = "backup job"', "draft"),
        ]
    assert (done.rules[0].trial.clears, decided(workspace)["c5"].decided_by) == (4, "rule")


@pytest.mark.parametrize(
    ("comment", "narrowed", "state"),
    [
        ("thats our nessus box", "alert.ip = ", "active"),
        ("Fewer than 5 tries is just someone mistyping", "alert.tries < 5", "active"),
        ("The red team is allowed to scan until Friday", "alert.ip = ", "draft"),
    ],
)
def test_a_dismissal_goes_no_further_than_its_comment(open_workspace, comment, narrowed, state):
    workspace = open_workspace()
    cases = [
        {"id": f"c{n}", "title": "Scan", "alert": {"ip": ip, "tries": tries}}
        for n, (ip, tries) in enumerate(
            [("10.0.0.5", 1), ("10.0.0.5", 2), ("10.0.0.5", 3), ("185.1.2.3", 900)]
        )
    ]
    workspace.add(cases)
    workspace.run(votes=votes(cases, "b", "m"))
    rows = [{"id": f"c{n}", "verdict": "FP", "comment": comment} for n in (0, 1)]
    (saved,) = workspace.feedback.import_file(rows, activate=lambda work: True).rules
    assert (narrowed in saved.rule.when, saved.rule.state) == (True, state)
    assert decided(workspace)["c3"].decided_by != "rule"


def test_no_dismissal_rests_on_a_severity_alone(open_workspace):
    workspace, rng = open_workspace(), random.Random(0)
    cases = [alert(n, f"Kind {n}", level=rng.choice([3, 9, 12])) for n in range(120)]
    verdicts = ["benign" if case["alert"]["level"] == 3 else "malicious" for case in cases]
    workspace.add([c | {"verdict": v} for c, v in zip(cases, verdicts, strict=True)], labels=True)
    assert {proposal.verdict for proposal in workspace.rules.propose()} == {"malicious"}
