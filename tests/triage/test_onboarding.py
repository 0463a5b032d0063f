import json
import random

import pytest

from support import alert, answer, triage, write_lines
from triage import InputError
from triage.simulation.onboarding import onboard

LENIENT = "[memory]\nmax_missed = 0.1\nmax_error = 0.3\n"


def history(count=120, first=0):
    """One in four is an attack."""
    return [
        alert(n, "Implant" if n % 4 == 3 else "Failed login") for n in range(first, first + count)
    ]


def truth(cases):
    return [{"id": c["id"], "verdict": "TP" if c["title"] == "Implant" else "FP"} for c in cases]


def trusted(workspace):
    return {(t.source, t.verdict) for t in workspace.trust() if t.trusted}


def test_a_history_earns_trust_once_which_is_watched_and_can_be_undone(
    any_database, open_workspace
):
    workspace, cases = open_workspace(LENIENT), history()
    done = onboard(workspace, cases[::-1], truth=truth(cases))
    assert [case.verdict for case in done.replayed[:4]] == [None, None, "benign", None]
    assert onboard(workspace, cases, truth=truth(cases)).trust == done.trust
    workspace = open_workspace(
        LENIENT + 'spot_check_rate = 1\n[[committee]]\nmodel = "openai/new"\n'
    )
    workspace.add(history(60, 200))
    workspace.recall()
    assert {d.status for d in workspace.decisions(after=120) if not d.lane} == {"settled"}
    checks = [i.id for i in workspace.queue("spot-check") if i.title != "Implant"]
    wrong = workspace.review.label(checks, "malicious")
    assert ("precedent", "benign") not in trusted(workspace)
    workspace.review.undo(wrong.numbers)
    workspace.feedback.undo(done.import_number)
    assert trusted(workspace) == set()


def test_coin_tosses_earn_nothing(open_workspace):
    rng, cases = random.Random(0), history()
    tossed = [{"id": case["id"], "verdict": rng.choice(["TP", "FP"])} for case in cases]
    assert not any(t.trusted for t in onboard(open_workspace(LENIENT), cases, truth=tossed).trust)


def test_chosen_labels_earn_an_audit_and_a_random_sample_earns_trust(open_workspace):
    workspace, cases = open_workspace(LENIENT), history(300)
    some = truth(random.Random(0).sample(cases, 130))
    done = onboard(workspace, cases, truth=some)
    assert (done.coverage, done.trust) == ("chosen", [])
    assert done.audit == len(workspace.queue("spot-check")) > 30
    asked = {item.id for item in workspace.queue("spot-check")}
    workspace.feedback.import_file([row for row in truth(cases) if row["id"] in asked])
    assert ("precedent", "benign") in trusted(workspace)
    sampled = onboard(workspace, cases, truth=some, sample=True)
    assert (sampled.coverage, sampled.trust[0].replayed > 60) == ("sample", True)


def test_only_fully_labelled_periods_count(open_workspace):
    cases = history(200)
    done = onboard(open_workspace(LENIENT), cases, truth=truth(cases[:100] + cases[100::3]))
    assert (done.coverage, done.counted) == ("partly", 100)


def test_the_committee_is_tested_blind_after_its_cost_is_shown(open_workspace, server):
    workspace = open_workspace(server.member(runs=1) + LENIENT)
    cases = [c | {"title": f"Kind {n}", "program": c["title"]} for n, c in enumerate(history(60))]
    rows = truth(history(60))
    server.reply = lambda request: answer("malicious" if "Implant" in request.case else "benign")
    declined = onboard(workspace, cases, truth=rows, approve=lambda work: False)
    assert (declined.estimate.calls, server.requests, declined.trust) == (60, [], [])
    onboard(workspace, cases, truth=rows, approve=lambda work: True)
    assert trusted(workspace) == {("committee", "benign"), ("committee", "malicious")}
    assert not any("Labelled" in request.text for request in server.requests)


def test_the_command_takes_dispositions_and_names_each_miss(open_workspace, tmp_path):
    cases = [
        case | {"disposition": row["verdict"]}
        for case, row in zip(history(), truth(history()), strict=True)
    ]
    cases[-2] |= {"disposition": "TP", "id": "<script>late</script>"}
    file, folder = write_lines(tmp_path / "past.jsonl", cases), open_workspace().folder
    done = json.loads(
        triage(folder, "onboard", file, "--report", tmp_path / "a.html", "--json").stdout
    )
    assert (done["labels"], done["missed_ids"]) == (120, ["<script>late</script>"])
    assert (
        triage(folder, "simulate", file, "--stream", "--report", tmp_path / "b.html").returncode
        == 0
    )
    for page in ((tmp_path / name).read_text() for name in ("a.html", "b.html")):
        assert "&lt;script&gt;late" in page and "<script" not in page
        assert "2026-03-02" in page and "in every 1,000 alerts" in page


def test_a_history_without_verdicts_stores_nothing(open_workspace):
    workspace = open_workspace()
    with pytest.raises(InputError, match="no case has an analyst's disposition"):
        onboard(workspace, history(5))
    assert workspace.totals().cases == 0


def test_a_history_counts_once_under_any_source_and_its_corrections_count_too(open_workspace):
    workspace, cases = open_workspace(LENIENT), history()
    first = onboard(workspace, cases, truth=truth(cases)).trust
    assert [
        t.replayed for t in onboard(workspace, cases, truth=truth(cases), source="again").trust
    ] == [t.replayed for t in first]
    workspace.review.label([f"default:c{n}" for n in range(60, 120, 2)], "malicious")
    assert (workspace.trust()[0].errors, workspace.trust()[0].trusted) == (30, False)
    assert "settled" not in {
        d.status
        for d in workspace.decisions()
        if d.decided_by == "precedent" and d.verdict == "benign"
    }
