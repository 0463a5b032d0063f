import csv
import io
import json
import random
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from support import ROOT, alert, distinct, triage, votes, write_lines
from triage import InputError
from triage.evaluation.comparison import compare
from triage.evaluation.gates import Gates

NAMES = {"b": "benign", "m": "malicious", "x": None}
HOSTILE = "![x](http://127.0.0.1/x) <img src=x> @team | `a` \x1b[2J\uffff"


def runs(cases, *rows, model="agent"):
    return [
        {"id": case["id"], "model": model, "verdict": NAMES[letter]}
        for case, letters in zip(cases, rows, strict=True)
        for letter in letters
    ]


def truth(cases, letters):
    return [{"id": c["id"], "verdict": NAMES[v]} for c, v in zip(cases, letters, strict=True)]


def test_an_attack_that_is_lost_fails_by_name_on_a_fresh_runner(tmp_path):
    cases = distinct(5)
    cases[1]["id"] = HOSTILE
    given = [
        write_lines(tmp_path / "c.jsonl", cases),
        "--truth",
        write_lines(tmp_path / "t.jsonl", truth(cases, "mmmmb")),
    ]
    good = write_lines(tmp_path / "good.jsonl", runs(cases, "mmm", "mmm", "mmb", "mmm", "bbb"))
    bad = write_lines(tmp_path / "bad.jsonl", runs(cases, "bbb", "bbb", "bbb", "bbm", "bbb"))
    first = triage(
        tmp_path / "a",
        "eval",
        *given,
        "--votes",
        good,
        "--baseline",
        tmp_path / "base.json",
        "--json",
    )
    (tmp_path / "whole.json").write_text(first.stdout)
    kept = (tmp_path / "base.json").read_text()
    for baseline in ("base.json", "whole.json"):
        gated = [
            tmp_path / baseline[0],
            "eval",
            *given,
            "--against",
            tmp_path / baseline,
            "--no-regression",
        ]
        gated += [
            "--junit",
            tmp_path / "j.xml",
            "--summary",
            tmp_path / "s.md",
            "--baseline",
            tmp_path / "base.json",
        ]
        assert triage(*gated, "--votes", good).returncode == 0
        assert ElementTree.parse(tmp_path / "j.xml").getroot().get("failures") == "0"
        done = triage(*gated, "--votes", bad)
        assert (done.returncode, "\x1b" in done.stdout + done.stderr) == (1, False)
        assert (
            "2 attacks that the baseline caught in every run, now missed in every run: c0, "
            in done.stderr
        )
    assert (tmp_path / "base.json").read_text() == kept
    failed = ElementTree.parse(tmp_path / "j.xml").findall(".//testcase[failure]")
    assert [test.get("name")[:15] for test in failed] == ["--no-regression", "c0", HOSTILE[:15]]
    page = MarkdownIt("commonmark").enable("table").render((tmp_path / "s.md").read_text())
    assert ("Grayzone: failed" in page, "<table>" in page, "&lt;img src=x&gt;" in page) == (
        True,
    ) * 3
    assert not any(text in page for text in ("<img", "<a ", "<code", "@team", "http://"))


def test_an_attack_on_which_every_vote_now_fails_is_lost_too(open_workspace):
    workspace, cases = open_workspace(), distinct(2)
    workspace.evaluate(cases, votes=runs(cases, "mm", "bb"), name="with-no-truth")
    summary = workspace.evaluate(
        cases, votes=runs(cases, "xx", "mm"), truth=truth(cases, "mb"), against="with-no-truth"
    ).summary
    assert summary["comparison"]["lost"] == ["c0"]
    assert len(Gates(max_failed_rate=1, no_regression=True).missed(summary)) == 1


def test_an_evaluation_stored_by_an_earlier_release_is_a_baseline():
    before = {"id": ["a", "b"], "verdict": ["malicious"] * 2, "split": [0, 1], "flip": [0, 1]}
    after = before | {"said": [["benign"]] * 2, "enough": [["malicious"]] * 2}
    assert compare(before, after)["lost"] == ["a"]


@pytest.mark.parametrize("text", ["", "[]", '{"outcomes": []}', '{"outcomes": [{"id": 1}]}'])
def test_a_broken_baseline_is_bad_input(open_workspace, tmp_path, text):
    (tmp_path / "base.json").write_text(text)
    with pytest.raises(InputError, match=r"base\.json: not a baseline"):
        open_workspace().evaluate(distinct(1), agent=str, against=tmp_path / "base.json")


def test_pass_k_counts_a_failed_vote_as_no_pass(open_workspace):
    cases = distinct(2)
    summary = (
        open_workspace()
        .evaluate(cases, votes=runs(cases, "mmmb", "bbxb"), truth=truth(cases, "mb"))
        .summary
    )
    assert summary["pass_k"] == pytest.approx([3 / 4, 1 / 2, 1 / 4, 0])


def test_recorded_votes_bring_their_cost_and_keep_providers_apart(open_workspace):
    spent = {"latency_ms": 500, "cost": "0.01", "usage": {"prompt_tokens": 7}}
    rows = [
        row | spent | {"provider": p}
        for p in ("azure", "openai")
        for row in runs(distinct(1), "bb", model="gpt-4o")
    ]
    summary = open_workspace().evaluate(distinct(1), votes=rows).summary
    assert list(summary["members"]) == ["azure/gpt-4o", "openai/gpt-4o"]
    assert (summary["cost"], summary["input_tokens"], summary["seconds_p95"]) == (0.04, 28, 0.5)


def committee(workspace, seed, **members):
    """Each member has a share of wrong votes, and a price."""
    rng, cases = random.Random(seed), distinct(100)
    rows = [
        {
            "id": case["id"],
            "model": name,
            "cost": cost,
            "verdict": NAMES["bm"[(n + (rng.random() < wrong)) % 2]],
        }
        for n, case in enumerate(cases)
        for name, (wrong, cost) in members.items()
        for _ in range(3)
    ]
    return workspace.evaluate(cases, votes=rows, truth=truth(cases, "bm" * 50)).summary["committee"]


def test_the_cheapest_committee_that_misses_nothing_is_recommended(open_workspace):
    found = committee(open_workspace(), 0, dear=(0, 0.1), cheap=(0, 0.001), noisy=(0.3, 0))
    chosen = found["recommended"]
    assert (chosen["members"], chosen["runs"], chosen["cost"]) == (["cheap"], 1, 0.1)
    assert (found["held_out"]["missed"], found["held_out"]["queue"]) == (0, 0)
    assert found["whole"]["queue"] > 50


def test_a_lucky_subset_looks_no_better_on_cases_held_out(open_workspace):
    members = {f"m{n}": (0.2, 0) for n in range(6)}
    found = committee(open_workspace(), 1, **members)
    assert found["held_out"]["loss"] > found["ranking"][0]["loss"]
    assert found["recommended"]["missed"] == 0


def test_hard_cases_are_exported_and_read_back_without_their_labels(workspace, tmp_path):
    cases = [alert(0, user="eve", password="Zx81kQ0pLm55"), *distinct(4)[1:]]
    workspace.add(cases)
    workspace.run(votes=votes(cases[:1], "b", "m") + votes(cases[1:], "b", "b"))
    for case_id, verdict in (("c0", "malicious"), ("c1", "malicious"), ("c2", "benign")):
        workspace.label(case_id, verdict, f"=Seen by {case_id}", analyst="ana", learn=False)
    exported = triage(workspace.folder, "export", "--format", "regression").stdout
    assert [json.loads(line)["id"] for line in exported.splitlines()] == ["c0", "c1"]
    assert "Zx81" not in exported
    assert (
        triage(workspace.folder, "export", "--format", "regression", "--all").stdout.count("\n")
        == 3
    )
    (file := tmp_path / "hard.jsonl").write_text(exported)
    seen = []
    summary = workspace.evaluate(
        file,
        agent=lambda q: seen.append(q["case"]) or "benign",
        runs=1,
        memory="none",
        concurrency=1,
    ).summary
    assert (summary["missed"], seen[1]) == (
        2,
        {"id": "c1", "title": "Detection 1", "time": None, "content": {"marker": "case-1-"}},
    )
    cast = write_lines(tmp_path / "v.jsonl", votes(cases, "m"))
    done = triage(
        workspace.folder, "eval", file, "--votes", cast, "--max-missed", 0, "--rationales", "--json"
    )
    first = json.loads(done.stdout)["details"][0]
    assert (first["analyst"], first["reason"], first["votes"][0]["rationale"]) == (
        "ana",
        "=Seen by c0",
        "I say m.",
    )
    table = triage(workspace.folder, "export", "--format", "csv", "--rationales").stdout
    row = next(csv.DictReader(io.StringIO(table)))
    assert (row["analyst"], row["analyst_reason"]) == ("ana", "'=Seen by c0")
    assert [vote["rationale"] for vote in json.loads(row["votes"])] == ["I say b.", "I say m."]


def test_the_pytest_example_passes(tmp_path):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        ROOT / "examples" / "ci",
        "--basetemp",
        tmp_path / "t",
    ]
    done = subprocess.run([*command, "-p", "no:cacheprovider"], capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
