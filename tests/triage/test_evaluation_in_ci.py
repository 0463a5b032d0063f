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
from triage.committee.hosts import end_hosts
from triage.evaluation.ci_reports import junit_xml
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


@pytest.mark.parametrize("rows", ["xxx", ""], ids=["failed votes", "no votes"])
def test_an_unanswered_attack_is_missed(workspace, rows):
    cases = distinct(20)
    cast = runs(cases, rows, "mmm", "mmm", rows, *["bbb"] * 16)
    summary = workspace.evaluate(cases, votes=cast, truth=truth(cases, "mmm" + "b" * 17)).summary
    assert (summary["accuracy"], summary["false_alarms"]) == (0.9, 0)
    assert summary["unanswered_ids"] == ["c0", "c3"]
    assert Gates(min_accuracy=1, max_missed=0).missed(summary) == [
        "--min-accuracy 1: accuracy is 0.9.",
        "--max-missed 0: missed is 1: c0.",
    ]


def graded(*rows):
    return [{"id": f"c{n}", "verdict": int(v)} for n, row in enumerate(rows) for v in row]


def test_a_case_that_a_log_lacks_has_not_passed(workspace):
    summary = workspace.evaluate(distinct(4), log=graded("11", "11", "11"), passing=1).summary
    assert summary["accuracy"] == 0.75


def test_cases_that_vanish_from_the_baseline_fail_by_name(workspace):
    workspace.evaluate(log=graded("11", "11", "11"), passing=1, name="main")
    summary = workspace.evaluate(log=graded("11"), passing=1, against="main").summary
    (missed,) = Gates(no_regression=True).missed(summary)
    assert "lacks 2 cases of the baseline: c1, c2." in missed and "--baseline FILE" in missed


@pytest.mark.parametrize(
    ("ids", "unmatched", "passes"),
    [("c0 c1 c2 C3", ["C3"], False), ("c0 c1 c2 c3 c4", ["c4"], True), ("c0 c1", [], True)],
    ids=["misspelt", "more cases", "fewer cases"],
)
def test_a_truth_that_may_be_misspelt_passes_no_gate(workspace, ids, unmatched, passes):
    known = [{"id": i, "verdict": NAMES["bm"[i in unmatched]]} for i in ids.split()]
    cast = runs(cases := distinct(4), *["bb"] * 4)
    summary = workspace.evaluate(cases, votes=cast, truth=known).summary
    assert summary["unmatched_truth_ids"] == unmatched
    assert ("No case matches 1 row" in str(summary["caveats"])) == bool(unmatched)
    assert (Gates(max_missed=0).missed(summary) == []) == passes


def test_an_attack_is_lost_though_its_truth_is_gone(workspace):
    cases = distinct(2)
    workspace.evaluate(cases, votes=runs(cases, "bb", "mm"), truth=truth(cases, "bm"), name="main")
    now = {"votes": runs(cases, "bb", "bb"), "truth": truth(cases[:1], "b"), "against": "main"}
    assert workspace.evaluate(cases, **now).summary["comparison"]["lost"] == ["c1"]


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ("mmm mmm mmm", "mbb bmb bbm", "c0, c1, c2."),
        ("mmm mmm mmm", "mmm mmb bbm", "c2."),
        ("mmm mmm mmb", "mbb bmb mmb", "c0, c1."),
        ("mmm mbb mmb", "mbb mmm mmb", None),
    ],
)
def test_attacks_that_the_majority_now_misses_fail_unless_it_is_noise(
    workspace, before, after, named
):
    given = {"cases": (cases := distinct(3)), "truth": truth(cases, "mmm")}
    workspace.evaluate(**given, votes=runs(cases, *before.split()), name="main")
    found = workspace.evaluate(**given, votes=runs(cases, *after.split()), against="main")
    missed = (gates := Gates(no_regression=True)).missed(found.summary)
    assert [m.partition("now missed by the majority: ")[2] for m in missed] == [named] * bool(named)
    assert (b"not by the majority now" in junit_xml(found, gates)) == bool(named)


@pytest.mark.parametrize(("attacks", "catches"), [(3, 0.9), (20, 0.9), (20, 0.7), (100, 0.95)])
def test_an_unchanged_noisy_agent_seldom_fails_for_slipping(attacks, catches):
    rng = random.Random(0)

    def outcomes():
        cast = [[NAMES["bm"[rng.random() < catches]] for _ in range(3)] for _ in range(attacks)]
        verdicts = [sorted(three)[1] for three in cast]
        enough = [["malicious"]] * attacks
        return {"id": [*range(attacks)], "verdict": verdicts, "said": cast, "enough": enough}

    slips = (compare(outcomes(), outcomes())["slipped_beyond_chance"] for _ in range(1000))
    assert sum(map(bool, slips)) <= 50


def test_outcomes_of_another_kind_are_not_compared(workspace):
    log = graded("11", "10")
    workspace.evaluate(log=log, passing=1, name="graded")
    workspace.evaluate(log=log, name="raw")
    for attempt in (
        lambda: workspace.evaluate(log=log, against="graded"),
        lambda: workspace.evaluate(log=log, passing=1, against="raw"),
        lambda: workspace.compare_evaluations("graded", "raw"),
    ):
        with pytest.raises(InputError, match=r"differ in kind.*--pass"):
            attempt()


def test_a_dry_run_passes_no_gate(workspace, tmp_path):
    log = write_lines(tmp_path / "log.jsonl", graded("11"))
    done = triage(workspace.folder, "eval", "--log", log, "--dry-run", "--max-flip-rate", 0)
    assert (done.returncode, "0 calls" in done.stdout) == (2, True)
    assert "No gate ran" in done.stderr


AGENT = """
from pathlib import Path
import helper
def judge(question):
    return helper.VERDICT or Path("verdict.txt").read_text()
"""


@pytest.fixture
def agent_in(open_workspace):
    def open_with(settings=""):
        workspace = open_workspace(f'{settings}\n[[committee]]\nfunction = "agent.py:judge"')
        for name, text in (("agent.py", AGENT), ("helper.py", "VERDICT = None")):
            if not (workspace.folder / name).exists():
                (workspace.folder / name).write_text(text)
        (workspace.folder / "verdict.txt").write_text("malicious")
        return workspace

    yield open_with
    end_hosts()


def test_a_gate_asks_an_agent_anew(agent_in, tmp_path):
    workspace, cases = agent_in(), distinct(1)
    command = [
        workspace.folder,
        "eval",
        write_lines(tmp_path / "c.jsonl", cases),
        "--max-missed",
        0,
    ]
    command += ["--truth", write_lines(tmp_path / "t.jsonl", truth(cases, "m"))]
    assert triage(*command).returncode == 0
    (workspace.folder / "verdict.txt").write_text("benign")
    stale = workspace.evaluate(cases, truth=truth(cases, "m"))
    assert stale.work.calls == 0 and "anew=True" in Gates(max_missed=0).missed(stale.summary)[0]
    done = triage(*command)
    assert (done.returncode, "Made 3 calls" in done.stderr) == (1, True)


def test_a_functions_version_spares_no_call_under_a_gate(workspace):
    given = {"cases": distinct(1), "agent": lambda _: "benign", "version": "1"}
    found = [workspace.evaluate(**given, anew=anew) for anew in (False, False, True)]
    assert [one.work.calls for one in found] == [3, 0, 3]
    assert [len(Gates(max_flip_rate=0).missed(one.summary)) for one in found] == [0, 1, 0]


@pytest.mark.parametrize(("edited", "calls"), [(False, 2), (True, 6)])
def test_an_interrupted_gate_resumes_unless_code_was_edited(agent_in, edited, calls):
    first = agent_in("max_calls_per_day = 4").evaluate(distinct(2), anew=True)
    assert (first.work.calls, first.summary["complete"]) == (4, False)
    workspace = agent_in()
    if edited:
        (workspace.folder / "helper.py").write_text("VERDICT = 'benign'")
    assert workspace.estimate_evaluation(distinct(2), anew=True).calls == calls
    assert [workspace.evaluate(distinct(2), anew=True).work.calls for _ in "ab"] == [calls, 6]


def test_a_logs_credentials_reach_no_result_and_no_title(workspace, tmp_path):
    rows = [
        {"id": f"x?password=Zx81kQ0pLm5{n}", "input": "curl -u admin:InputPw123456", "verdict": v}
        for n in range(2)
        for v in ("benign", "malicious")
    ]
    files = {f"--{name}": tmp_path / name for name in ("junit", "summary", "report", "baseline")}
    command = [workspace.folder, "eval", "--log", write_lines(tmp_path / "log.jsonl", rows)]
    done = triage(*command, "--queue", "--json", *(part for pair in files.items() for part in pair))
    written = done.stdout + "".join(path.read_text() for path in files.values())
    written += triage(workspace.folder, "export").stdout
    assert ("Zx81" in written, "InputPw" in written) == (False, False)
    assert [decision.status for decision in workspace.decisions()] == ["review"] * 2
    assert triage(*command, "--against", files["--baseline"], "--no-regression").returncode == 0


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
