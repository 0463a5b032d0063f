import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from support import ROOT, TRIAGE, alert, contents, distinct, triage, votes, write_lines
from triage import Workspace


def test_the_loop_from_outside(tmp_path):
    folder, cases = tmp_path / "w", [alert(1), alert(2), alert(3, "Scan \x1b[2J[red]", user="bob")]
    file = write_lines(tmp_path / "cases.jsonl", cases)
    added = json.loads(triage(folder, "add", file, "--json").stdout)
    assert added == {"added": 3, "duplicates": 0, "skipped": 0, "rejected": 0}
    cast = write_lines(tmp_path / "votes.jsonl", votes(cases, "b", "m"))
    assert "3 in the review queue (as 2 items)" in triage(folder, "run", "--votes", cast).stdout
    (head,) = json.loads(triage(folder, "queue", "--limit", 1, "--json").stdout)
    assert (head["id"], head["status"], head["lane"], head["decided_by"]) == (
        "c1",
        "review",
        "disagreement",
        None,
    )
    for output in (triage(folder, "queue").stdout, triage(folder, "show", "c3").stdout):
        assert "Scan \\x1b[2J[red]" in output
    assert triage(folder, "label", "c1", "TP", "--reason", "Seen it").returncode == 0
    (tmp_path / "feedback.csv").write_text(
        "id,verdict,comment\nc3,Benign,Our scanner runs every night\nc2,perhaps,\n"
    )
    imported = triage(folder, "feedback", "import", tmp_path / "feedback.csv")
    assert imported.returncode == 1
    assert "feedback.csv, line 3: 'perhaps' is not a verdict" in imported.stderr
    exported = [json.loads(line) for line in triage(folder, "export").stdout.splitlines()]
    assert [(d["verdict"], d["decided_by"]) for d in exported] == [
        ("malicious", "analyst"),
        ("malicious", "precedent"),
        ("benign", "analyst"),
    ]
    triage(folder, "rules", "add", "Scans are fine.")
    rules = json.loads(triage(folder, "rules", "list", "--json").stdout)
    assert [(rule["text"], rule["state"]) for rule in rules] == [
        ("Our scanner runs every night", "draft"),
        ("Scans are fine.", "active"),
    ]


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        ("", ["add", "missing.json"], "missing.json: No such file"),
        ("", ["show", "nobody"], "no case 'nobody'"),
        ("", ["queue", "--lane", "fast"], "The lanes are"),
        ("", ["init"], "exists"),
        ("", ["demo", "--no-ui"], "not empty"),
        ("[task", ["queue"], r"triage\.toml: .*(line 1|end of document)"),
        (
            '[[committee]]\nmodel = "a"\nrunz = 3',
            ["queue"],
            r"triage\.toml: committee\[1\]\.runz: unknown key",
        ),
        ('[task]\nverdicts = ["a", "A"]', ["queue"], "verdicts must be words that differ"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, config, arguments, message):
    (tmp_path / "triage.toml").write_text(config)
    result = triage(tmp_path, *arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert re.search(message, result.stderr)


def test_init_writes_a_config_that_works(tmp_path, server):
    triage(tmp_path, "init", "--task", "hotel-reviews")
    triage(tmp_path, "init", "--model", "openai/local", "--base-url", server.url)
    server.reply = lambda request: "Negative"
    assert triage(tmp_path, "doctor").returncode == 0
    assert "hotel review" in server.requests[0].text


@pytest.mark.parametrize("command", ["run", "eval"])
def test_with_no_labels_nothing_heavy_is_imported(open_workspace, server, tmp_path, command):
    workspace = open_workspace(server.member())
    file = write_lines(tmp_path / "cases.jsonl", distinct(2))
    program = [sys.executable, "-X", "importtime", "-c", "from triage.cli import main; main()"]
    result = subprocess.run(
        [*program, "--workspace", workspace.folder, command, file], capture_output=True, text=True
    )
    assert result.returncode == 0
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert imported & {"openai", "torch", "litellm", "faiss"} == {"openai"}


@pytest.mark.parametrize(("task", "cases"), [("alert-triage", 8), ("hotel-reviews", 18)])
def test_the_demo_runs_real_models_from_any_folder(tmp_path, task, cases):
    (tmp_path / "memory.py").write_text("raise SystemExit('the wrong memory')")
    # Each alert costs the models two seconds, and the manual's examples read the whole files.
    samples = shutil.copytree(ROOT / "data", tmp_path / "few" / "grayzone_data") / "alert-triage"
    for name, count in (("cases.jsonl", 8), ("truth.csv", 9), ("next-day.jsonl", 4)):
        lines = (samples / name).read_text().splitlines(keepends=True)
        (samples / name).write_text("".join(lines[:count]))
    path = filter(None, [str(tmp_path / "few"), os.environ.get("PYTHONPATH")])
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ":".join(path)}}
    result = triage(tmp_path / "w", "demo", "--no-ui", "--task", task, program=TRIAGE, **options)
    assert result.returncode == 0, result.stderr
    assert "for trying the loop" in result.stderr and "leaked" not in result.stderr
    before, _ = map(int, re.findall(rf"(\d+) of {cases} cases split", result.stdout))
    assert before > 0
    workspace = Workspace(tmp_path / "w")
    voted = next(
        d for d in workspace.decisions() if d.decided_by != "precedent" and d.lane != "spot-check"
    )
    assert "Drawn from the model's odds" in workspace.show(voted.id).votes[0].rationale


def test_a_terminal_without_accents_gets_escapes(tmp_path):
    plain = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = triage(tmp_path, "rules", "add", "Café", program=TRIAGE, env=plain)
    assert (done.returncode, "Caf\\xe9" in done.stdout) == (0, True)


def test_escalations_are_listed_acknowledged_and_never_leave_without_a_word(
    open_workspace, tmp_path
):
    workspace, cases = open_workspace(), [alert(1), alert(2), alert(3, "Scan")]
    workspace.add(cases)
    workspace.run(votes=votes(cases[:2], "m", "m") + votes(cases[2:], "b", "m"))
    folder = workspace.folder

    def escalated():
        return {d["id"] for d in json.loads(triage(folder, "escalations", "--json").stdout)}

    assert escalated() == {"c1", "c2"}
    assert triage(folder, "acknowledge", "c1", "nowhere").returncode == 2
    assert "Acknowledged 1 case." in triage(folder, "acknowledge", "c1").stdout
    assert escalated() == {"c2"}
    rows = write_lines(tmp_path / "labels.jsonl", [{"id": "c2", "verdict": "FP"}])
    assert "Leaves Escalations" in triage(folder, "feedback", "import", rows, "--dry-run").stdout
    assert escalated() == {"c2"}


def test_a_dry_run_of_a_file_stores_nothing(any_database, open_workspace, server, tmp_path):
    workspace = open_workspace(server.member(runs=3))
    workspace.run()
    before = contents(workspace)
    done = triage(workspace.folder, "run", write_lines(tmp_path / "a", distinct(2)), "--dry-run")
    assert "At most 6 calls" in done.stdout
    assert (contents(workspace), server.requests) == (before, [])


def test_hostile_text_neither_steers_the_terminal_nor_begins_a_line(open_workspace, tmp_path):
    workspace, title = open_workspace(), "Scan\x9b2J\u202e\n::error::settled"
    workspace.add([alert(1, title)])
    workspace.lists.import_file("hosts", [{"host\x1b[2J": "db-9"}])
    log = [{"id": "a\n::error::b", "verdict": verdict} for verdict in ("benign", "malicious")]
    commands = [
        ["show", "c1"],
        ["lists", "show", "hosts"],
        ["eval", "--log", write_lines(tmp_path / "log.jsonl", log)],
        ["show", "c1", "--json"],
    ]
    for command in commands:
        shown = triage(workspace.folder, *command).stdout
        assert shown and not re.search("[\x1b\x9b\u202e]|^::", shown, re.MULTILINE)
    assert json.loads(shown)["title"] == title


@pytest.mark.parametrize("command", ["escalations", "queue", "export"])
def test_a_mistyped_workspace_is_not_taken_for_an_empty_one(tmp_path, command):
    done = triage(tmp_path / "typo", command)
    assert (done.returncode, (tmp_path / "typo").exists()) == (2, False)
    assert f"no workspace at {tmp_path / 'typo'}" in done.stderr
