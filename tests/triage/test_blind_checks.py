"""No interface gives away a spot check's verdict and then counts its label as blind."""

import io
import json

import pytest
from sending import Clock, sending

from support import Raw, alert, votes
from triage.domain.people import Actor
from triage.review.export import write_decisions
from triage.service.guard import guarded

DRAW_ALL = "[memory]\nspot_check_rate = 1\n"


def draw(workspace):
    """c0 is dismissed and c1 escalated, and both are spot checks."""
    cases = [alert(n, f"Kind {n}") for n in range(2)]
    workspace.add(cases)
    workspace.run(votes=votes(cases[:1], "b") + votes(cases[1:], "m"))
    return workspace


def checks_counted(workspace):
    workspace.review.label(["c0"], "benign", analyst="ann")
    workspace.review.label(["c1"], "malicious", analyst="ann")
    return [trust.verdict for trust in workspace.trust()]


def told(rows):
    return [(row["verdict"], row["decided_by"]) for row in rows]


@pytest.mark.parametrize(
    "read",
    [
        lambda api: api.changes(),
        lambda api: api.decisions(),
        lambda api: map(api.decision, ["c0", "c1"]),
    ],
)
def test_the_api_hides_a_dismissal_and_counts_an_attack_as_shown(open_workspace, read):
    workspace = draw(open_workspace(DRAW_ALL))
    api = guarded(lambda: workspace, lambda: Actor("soar", ("read",)))
    assert told(map(vars, read(api))) == [(None, None), ("malicious", "committee")]
    assert checks_counted(workspace) == ["benign"]


def test_so_does_a_webhook(open_workspace, server, monkeypatch):
    monkeypatch.setenv("TRIAGE_WEBHOOK_SECRET", "shared")
    server.reply = lambda request: Raw(200, {})
    workspace = draw(open_workspace(f'[webhook]\nurl = "{server.url}"\n{DRAW_ALL}'))
    with sending(workspace, Clock(monkeypatch)) as wait:
        wait(6)
    assert told(server.requests[0].body["decisions"]) == [(None, None), ("malicious", "committee")]
    assert checks_counted(workspace) == ["benign"]


def test_an_export_for_a_siem_hides_the_verdict_and_the_plain_one_can_be_scored(open_workspace):
    workspace, rows = draw(open_workspace(DRAW_ALL)), {}
    for form in ("jsonl", "ocsf"):
        write_decisions(workspace.decisions(), form, workspace.config.task, out := io.StringIO())
        rows[form] = [json.loads(line) for line in out.getvalue().splitlines()]
    assert told(rows["jsonl"]) == [("benign", "committee"), ("malicious", "committee")]
    assert [row["unmapped"]["decided_by"] for row in rows["ocsf"]] == [None, None]


def test_only_the_escalations_that_were_listed_count_as_shown(open_workspace):
    workspace = draw(open_workspace(DRAW_ALL))
    assert workspace.escalations(limit=0) == []
    assert checks_counted(workspace) == ["benign", "malicious"]


def test_a_drawn_dismissal_that_proves_an_attack_is_an_error_however_it_is_found(
    any_database, open_workspace
):
    workspace = open_workspace(DRAW_ALL)
    workspace.add(twins := [alert(n) for n in range(3)])
    workspace.run(votes=votes(twins, "b"))
    workspace.label("c0", "malicious", learn=False)
    assert len(workspace.escalations()) == 3
    numbers = workspace.review.label(["c1"], "malicious").numbers
    workspace.label("c2", "benign", learn=False)
    assert [(t.verdict, t.checks, t.errors) for t in workspace.trust()] == [("benign", 2, 2)]
    workspace.review.undo(numbers)
    assert [(t.checks, t.errors) for t in workspace.trust()] == [(1, 1)]
