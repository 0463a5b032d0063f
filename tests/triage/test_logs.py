"""`tests/logs/make_logs.py` says what happens in the tools' logs."""

import csv
import json
import re
from contextlib import suppress
from copy import deepcopy
from functools import cache
from random import Random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support import ROOT, distinct, triage, write_lines
from triage import InputError
from triage.domain.steps import Step

LOGS = ROOT / "tests" / "logs"
GRADED = ["inspect.eval", "inspect.json", "promptfoo.json", "promptfoo.jsonl"]
TRACED = ["otel.jsonl", "otel-console.json", "langfuse.json"]


@pytest.fixture
def evaluate(open_workspace):
    workspace = open_workspace()
    return lambda log, cases=None, **options: workspace.evaluate(cases, log=log, **options)


@cache
def text_of(name):
    return (LOGS / name).read_text()


def loaded(name):
    lines = text_of(name).splitlines()
    return [json.loads(line) for line in lines]


@pytest.mark.parametrize("name", GRADED + TRACED)
def test_each_tools_log_gives_the_same_runs(evaluate, name):
    found = evaluate(LOGS / name)
    summary = found.summary
    assert (summary["cases"], summary["votes"], summary["flip_ids"]) == (3, 9, ["a1"])
    assert (summary["input_tokens"], summary["output_tokens"]) == (1800, 180)
    assert 0 < summary["seconds_per_vote"] < 5
    assert summary["cost"] == (pytest.approx(0.018) if name[0] in "pl" else None)
    assert summary["pass_k"] == (pytest.approx([8 / 9, 7 / 9, 6 / 9]) if name in GRADED else None)
    votes = found.sheet.said(found.outcomes["id"].index("a1"))
    (odd,) = (vote for vote in votes if vote.verdict == "benign")
    assert odd.trace.steps == [Step("reputation", {"ip": "203.0.113.7"}, {"status": "timeout"})]
    assert odd.rationale == "The look-up decides it."


@pytest.mark.parametrize("name", ["inspect.eval", "promptfoo.json"])
def test_in_another_task_a_tools_grades_are_the_outcomes(open_workspace, name):
    workspace = open_workspace('[task]\nverdicts = ["negative", "positive"]')
    summary = workspace.evaluate(None, log=LOGS / name).summary
    assert (summary["verdicts"], summary["always_pass"]) == (["pass", "fail"], 2)


def test_spans_with_no_tool_span_or_case_id_are_read_from_the_conversation(evaluate):
    sent = loaded("otel.jsonl")
    for scope in (s for one in sent for r in one["resourceSpans"] for s in r["scopeSpans"]):
        scope["spans"] = [span for span in scope["spans"] if span["name"].startswith("chat")]
    summary = evaluate([*sent, *sent]).summary
    assert (summary["cases"], summary["votes"], summary["input_tokens"]) == (3, 9, 1800)
    assert (list(summary["members"]), summary["flip_sorts"]) == (["openai/scripted"], {"result": 1})


def test_langfuses_files_of_observations_and_scores_are_joined(evaluate, tmp_path):
    rows = [
        {re.sub("[A-Z]", lambda m: f"_{m[0].lower()}", key): value for key, value in row.items()}
        for row in loaded("langfuse.json")[0]["data"]
    ]
    scores = [
        {
            "id": "s",
            "trace_id": row["trace_id"],
            "name": "ok",
            "data_type": "BOOLEAN",
            "value": int("malicious" in row["output"]),
        }
        for row in rows
        if row["type"] == "AGENT"
    ]
    (tmp_path / "blob").mkdir()
    write_lines(tmp_path / "blob" / "observations.jsonl", rows)
    write_lines(tmp_path / "blob" / "scores.jsonl", scores)
    summary = evaluate(tmp_path / "blob", fields={"verdict": "scores.ok"}, passing=1).summary
    assert summary["pass_k"] == pytest.approx([5 / 9, 4 / 9, 3 / 9])


def test_an_error_is_a_failed_vote_and_a_cached_run_is_pointed_out(evaluate):
    results = loaded("promptfoo.jsonl")
    results[0] |= {"success": False, "failureReason": 2, "response": {"error": "API error"}}
    results[3]["response"]["cached"] = True
    summary = evaluate(results).summary
    assert (summary["failed_votes"], summary["pass_k"][0]) == (1, pytest.approx(7 / 9))
    assert "--no-cache" in summary["caveats"][0]


REWARDS = [
    {"task": {"n": task}, "try": run, "result": {"reward": reward}, "ms": 5}
    for task, rewards in enumerate([(1.0, 1, "1"), (0.0, 0.5, 1.0), (0, 0.5, None)])
    for run, reward in enumerate(rewards)
]
FIELDS = {"id": "task.n", "run": "try", "verdict": "result.reward"}


def test_any_json_is_read_by_its_fields(tmp_path):
    (tmp_path / "runs.json").write_text(json.dumps({"made": 1, "data": {"runs": REWARDS}}))
    options = [part for pair in FIELDS.items() for part in ("--field", "=".join(pair))]
    done = triage(
        tmp_path / "w", "eval", "--log", tmp_path / "runs.json", *options, "--pass", "1", "--json"
    )
    summary = json.loads(done.stdout)
    assert summary["pass_k"] == pytest.approx([4 / 9, 1 / 3, 1 / 3])
    assert (summary["flip_ids"], summary["failed_votes"]) == (["1"], 1)


def test_outcomes_may_be_anything(evaluate):
    summary = evaluate(REWARDS, fields=FIELDS).summary
    assert (summary["verdicts"], summary["flip_ids"]) == (["0", "0.5", "1"], ["1", "2"])
    assert (summary["pass_k"], summary["committee"]) == (None, None)
    truth = [{"id": 2, "verdict": 0.5}]
    assert evaluate(REWARDS, fields=FIELDS, truth=truth).summary["accuracy"] == pytest.approx(1 / 3)
    assert "none passes" in evaluate(REWARDS, fields=FIELDS, passing="yes").summary["caveats"][0]


@pytest.mark.parametrize(
    ("log", "fields", "said"),
    [
        (REWARDS, {}, "record 1: nothing names the run's case"),
        (REWARDS, FIELDS | {"steps": "traj"}, "no run has a field 'traj'"),
        (REWARDS, FIELDS | {"colour": "x"}, "--field colour"),
        (REWARDS, {"id": "task.n"}, "no outcome"),
        (REWARDS, FIELDS | {"run": "ms"}, "record 5: run 5 of 1 is given twice"),
        ([{"id": 1, "verdict": n} for n in range(101)], {}, "over 100 runs"),
        ([{"id": n, "verdict": n} for n in range(600)], {}, "over 500 different outcomes"),
        ([], {}, "no runs"),
    ],
)
def test_a_log_that_cannot_be_read_says_why(evaluate, log, fields, said):
    with pytest.raises(InputError, match=said):
        evaluate(log, fields=fields)


def test_a_damaged_archive_is_bad_input(evaluate, tmp_path):
    whole = (LOGS / "inspect.eval").read_bytes()
    for damaged in (whole[:9000], whole[:3000] + bytes(6000) + whole[9000:]):
        (tmp_path / "log.eval").write_bytes(damaged)
        with pytest.raises(InputError, match="not a readable Inspect AI log"):
            evaluate(tmp_path)


@pytest.mark.parametrize("name", ["inspect.json", "promptfoo.jsonl", "otel.jsonl", "langfuse.json"])
@settings(max_examples=20, suppress_health_check=list(HealthCheck))
@given(
    rng=st.integers().map(Random),
    junk=st.sampled_from([None, "", "x", -1, 1e300, True, [], [1], {}, {"a": []}]),
)
def test_a_log_with_any_value_spoiled_is_read_or_refused(evaluate, name, rng, junk):
    def places(value):
        keys = (
            range(len(value))
            if isinstance(value, list)
            else value
            if isinstance(value, dict)
            else ()
        )
        return [place for key in keys for place in [(value, key), *places(value[key])]]

    log = loaded(name)
    for holder, key in rng.sample(places(log), 3):
        holder[key] = deepcopy(junk)
    with suppress(InputError):
        assert evaluate(log).summary["votes"] > 0


def test_logged_runs_feed_the_queue_once(workspace):
    workspace.add([{"id": "a1", "title": "Another alert with that id"}])
    for _ in range(2):
        done = triage(workspace.folder, "eval", "--log", LOGS / "inspect.eval", "--queue")
        assert done.returncode == 0, done.stderr
    found = workspace.show("log:a1")
    assert (workspace.totals().cases, len(workspace.queue())) == (4, 1)
    assert (found.decision.lane, len(found.votes), found.earlier_votes) == ("disagreement", 3, [])
    assert found.partings[0].findings[0].sides == {"benign": "timeout", "malicious": "listed"}
    assert found.content == {"input": "Login from 203.0.113.7"}


def test_the_queue_takes_only_cases_that_can_be_judged(tmp_path):
    log = write_lines(tmp_path / "log.jsonl", [{"id": "c0", "verdict": v} for v in ("TP", "FP")])
    command = (tmp_path / "w", "eval", "--log", log, "--queue")
    assert "no analyst could judge it" in triage(*command).stderr
    assert "needs the task's verdicts" in triage(*command, "--pass", "TP").stderr
    cases = write_lines(tmp_path / "cases.jsonl", distinct(1))
    assert "1 in the review queue" in triage(*command, cases).stderr


def test_langfuses_traces_are_read_whole_or_from_a_table(evaluate, tmp_path):
    seen = loaded("langfuse.json")[0]["data"]
    traces = [
        {name: root[name] for name in ("name", "input", "output", "metadata")}
        | {"id": root["traceId"], "timestamp": root["startTime"], "bookmarked": False}
        for root in seen
        if root["type"] == "AGENT"
    ]
    parts = [[row for row in seen if row["traceId"] == trace["id"]] for trace in traces]
    from_api = [trace | {"observations": own} for trace, own in zip(traces, parts, strict=True)]
    downloads = [{"trace": t, "observations": own} for t, own in zip(traces, parts, strict=True)]
    for log in (from_api, downloads):
        summary = evaluate(log).summary
        assert (summary["flip_sorts"], summary["input_tokens"]) == ({"result": 1}, 1800)
    for rows, sorts in ((traces, {}), (seen, {"result": 1})):
        with (tmp_path / "export.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            for row in rows:
                writer.writerow(
                    {k: json.dumps(v) if type(v) is dict else v for k, v in row.items()}
                )
        summary = evaluate(tmp_path / "export.csv").summary
        assert (summary["votes"], summary["flip_ids"], summary["flip_sorts"]) == (9, ["a1"], sorts)


def test_nothing_that_a_log_says_is_live_or_secret_in_what_is_written(tmp_path):
    hostile, secret = "<script>x</script>\x1b[2J", "postgres://me:Zx81kQ0pLm55@db"
    rows = [
        {"id": hostile, "model": hostile, "input": secret, "output": said, "rationale": secret}
        | {"steps": [{"tool": hostile, "arguments": {hostile: said}, "result": secret}]}
        for said in (hostile, hostile, secret)
    ]
    files = {option: tmp_path / option for option in ("report", "junit", "summary", "baseline")}
    options = [part for option, path in files.items() for part in (f"--{option}", path)]
    log = write_lines(tmp_path / "log.jsonl", rows)
    done = triage(tmp_path / "w", "eval", "--log", log, "--rationales", *options)
    assert (done.returncode, "\x1b" in done.stdout + done.stderr) == (0, False)
    written = [path.read_text() for path in (*files.values(), tmp_path / "w/evaluations/1.json")]
    assert not any("Zx81" in text for text in (*written, done.stdout))
    assert not any("<script" in text for text in written[:3])


def test_a_spreadsheet_of_runs_is_read_as_it_is_saved(evaluate, tmp_path):
    (tmp_path / "runs.csv").write_text(
        "Task;Reward;Cost;Seconds;Error\n1;1;$0.25;1,5;\n1;0;0,5;2,5;None\n1;1;;;timed out\n"
    )
    fields = {"id": "task", "verdict": "reward"}
    summary = evaluate(tmp_path / "runs.csv", fields=fields, passing=1).summary
    assert (summary["cost"], summary["seconds_per_vote"], summary["failed_votes"]) == (0.75, 2, 1)


def test_a_truth_of_any_outcomes_has_the_usual_headings_and_spellings(evaluate):
    log = [{"id": 1, "output": answer} for answer in ("Refund", "refund", "deny", "REFUND")]
    truth = [{"Case ID": 1, "Label": "refund"}]
    assert evaluate(log, truth=truth).summary["accuracy"] == 0.75
    with pytest.raises(InputError, match="two different verdicts"):
        evaluate(log, truth=[*truth, {"Case ID": 1, "Label": "deny"}])


def test_long_ids_that_begin_alike_are_different_cases(evaluate):
    log = [{"id": "Judge this. " * 30 + v, "verdict": v} for v in ("benign", "malicious")]
    summary = evaluate(log).summary
    assert (summary["cases"], summary["flip_ids"]) == (2, [])


@pytest.mark.parametrize(
    ("name", "whole", "cut"),
    [
        ("inspect.json", r'"stop_reason": ?"stop"', '"stop_reason": "max_tokens"'),
        ("promptfoo.jsonl", r'"response": ?\{', '"response": {"finishReason": "length", '),
        ("otel.jsonl", r'"stringValue": ?"stop"', '"stringValue": "length"'),
    ],
)
def test_a_run_that_was_cut_off_has_no_verdict(evaluate, tmp_path, name, whole, cut):
    (tmp_path / name).write_text(re.sub(whole, cut, text_of(name), count=1))
    assert evaluate(tmp_path / name).summary["failed_votes"] == 1


def test_no_credential_is_shown_as_a_member_or_in_a_caveat(evaluate):
    log = [{"id": 1, "model": "https://a.example/?key=Hunt3r22x", "output": "password=Hunt3r22x"}]
    summary = evaluate(log, passing="yes").summary
    assert "none passes" in str(summary["caveats"])
    assert "Hunt3r22x" not in str(summary)
