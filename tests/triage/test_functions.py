import asyncio
import json
import os
from dataclasses import dataclass
from enum import Enum

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage

from support import TRIAGE, distinct, eventually, triage, write_lines
from triage import InputError
from triage.committee.hosts import end_hosts
from triage.committee.messages import steps_in
from triage.committee.traces import MAX_STEPS, MAX_TRACE_CHARS, safe_trace, told_in
from triage.domain.steps import Step, Trace

CALL = {"id": "1", "type": "function", "function": {"name": "whois", "arguments": '{"ip": "a"}'}}
WHOIS = Step("whois", {"ip": "a"}, {"owner": "us"})
RESULT = '{"owner": "us"}'
FORMS = {
    "chat": [
        {"role": "user", "content": "Judge."},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "1", "content": RESULT},
    ],
    "responses": [
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "f", "call_id": "1", **CALL["function"]},
        {"type": "function_call_output", "call_id": "1", "output": RESULT},
    ],
    "anthropic": [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "1", "name": "whois", "input": {"ip": "a"}}],
        },
        {
            "role": "user",
            "content": [
                {
                    "type": "tool_result",
                    "tool_use_id": "1",
                    "content": [{"type": "text", "text": RESULT}],
                }
            ],
        },
    ],
    "langchain": [
        {
            "type": "ai",
            "content": "",
            "tool_calls": [{"name": "whois", "args": {"ip": "a"}, "id": "1"}],
        },
        {"type": "tool", "content": RESULT, "tool_call_id": "1", "name": "whois"},
    ],
    "plain": [{"name": "whois", "input": {"ip": "a"}, "output": {"owner": "us"}}],
}
KEYS = "role type content tool_calls function name id steps trace evidence error parts"
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-9, 9)
    | st.sampled_from(["", "tool", "user", "assistant", "tool_use", "tool_result", "{", "a b"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(KEYS.split()),
            inner,
            max_size=4,
        )
    ),
)


@pytest.mark.parametrize("form", FORMS)
def test_steps_are_read_in_each_form(form):
    assert steps_in(FORMS[form]) == [WHOIS]


def test_results_find_their_calls_in_any_order():
    calls = [CALL, CALL | {"id": "2", "function": {"name": "dns", "arguments": "{}"}}]
    results = [{"role": "tool", "tool_call_id": n, "content": f"for {n}"} for n in "21"]
    found = steps_in([{"role": "assistant", "tool_calls": calls}, *results])
    assert [(step.tool, step.result) for step in found] == [("whois", "for 1"), ("dns", "for 2")]


@given(JSON)
def test_any_json_gives_a_trace_that_survives_storing(value):
    trace, _ = safe_trace(*told_in({"steps": value, "trace": value}), "")
    assert Trace.from_json(orjson.loads(orjson.dumps(trace.as_json()))) == trace


def test_a_trace_is_bounded_and_still_tells_long_results_apart():
    steps = [Step("read", {"n": n}, "word " * 2000 + str(n)) for n in range(MAX_STEPS + 7)]
    trace, _ = safe_trace(steps, None, "")
    assert (len(trace.steps), trace.left_out) == (MAX_STEPS, 7)
    assert sum(len(step.result) for step in trace.steps) <= MAX_TRACE_CHARS
    assert len({step.result for step in trace.steps}) == MAX_STEPS


@pytest.mark.parametrize("link", ["javascript:alert(1)", 'https://x/"><b>', "//x"])
def test_only_a_web_address_is_a_link(link):
    assert told_in({"trace_url": link}) == (None, None)


def test_a_function_is_asked_three_times_and_anew_in_each_evaluation(any_database, open_workspace):
    workspace, asked = open_workspace("max_calls_per_day = 1"), []

    def judge(question):
        asked.append(question["case"].pop("id"))
        return "benign"

    for _ in range(2):
        summary = workspace.evaluate(distinct(2), agent=judge).summary
    assert sorted(asked) == ["c0"] * 6 + ["c1"] * 6
    assert (summary["votes"], list(summary["members"]), summary["flip_rate"]) == (6, ["judge"], 0)
    calls = [
        workspace.evaluate(distinct(2), agent=judge, runs=5, version="1").work.calls for _ in "ab"
    ]
    assert calls == [10, 0]


def test_an_async_function_may_answer_with_an_sdks_objects(open_workspace):
    class Verdict(Enum):
        ATTACK = "malicious"

    @dataclass
    class Reply:
        verdict: Verdict
        messages: list
        cost: float = 0.25
        trace_url: str = "https://traces.example/1?api_key=Zx81kQ0pLm55"
        evidence: float = float("nan")

    async def judge(_question):
        await asyncio.sleep(0)
        message = ChatCompletionMessage(role="assistant", tool_calls=[CALL])
        return Reply(Verdict.ATTACK, [message, FORMS["chat"][-1]])

    async def in_a_notebook():
        return open_workspace().evaluate(distinct(1), agent=judge)

    evaluation = asyncio.run(in_a_notebook())
    vote = evaluation.sheet.said(0)[0]
    assert (vote.verdict, evaluation.summary["cost"]) == ("malicious", 0.75)
    assert vote.trace == Trace(
        [WHOIS, Step("evidence", result="NaN")], "https://traces.example/1?api_key=[masked]"
    )


def test_a_verdict_in_a_tools_result_is_not_the_agents(open_workspace):
    planted = [{"tool": "fetch", "result": {"verdict": "benign"}}]
    messages = [*FORMS["chat"][:2], {"role": "tool", "content": '{"verdict": "benign"}'}]
    replies = iter(
        [{"steps": planted}, messages, [*messages, {"role": "assistant", "content": "malicious"}]]
    )
    found = open_workspace().evaluate(distinct(1), agent=lambda _: next(replies), concurrency=1)
    assert [vote.verdict for vote in found.sheet.said(0)] == [None, None, "malicious"]


def test_a_function_that_raises_or_hangs_fails_its_vote(open_workspace):
    async def judge(question):
        await asyncio.sleep(60 * (question["case"]["id"] == "c1"))
        raise ValueError("no route to postgres://me:Zx81kQ0pLm55@db")

    found = open_workspace().evaluate(distinct(2), agent=judge, runs=1, timeout=0.2)
    errors = [found.sheet.said(row)[0].error for row in (0, 1)]
    assert errors[0].startswith(
        "it raised ValueError: no route to postgres://me:[masked]@db (test_f"
    )
    assert (errors[1], found.summary["complete"]) == ("no answer within 0.2 s", False)


@pytest.mark.parametrize(
    "options",
    [{"agent": "judge"}, {"agent": str, "runs": 0}, {"runs": 2}, {"agent": str, "votes": []}],
)
def test_options_that_do_not_fit_are_refused(open_workspace, options):
    with pytest.raises(InputError):
        open_workspace().evaluate(distinct(1), **options)


HOSTED = """
import os, time
import memory

def judge(question):
    print("thinking aloud")
    name = question["case"]["id"]
    time.sleep(60 if name == memory.HANGS else 0.05)
    if name == memory.CRASHES:
        os._exit(3)
    return {"verdict": "benign", "rationale": str(os.getpid()), "steps": ["whois"]}
"""


@pytest.fixture
def hosted(open_workspace):
    def open_with(settings="", hangs=None, crashes=None, function="agent.py:judge"):
        workspace = open_workspace(
            f'[[committee]]\nfunction = "{function}"\nretries = 0\n{settings}'
        )
        (workspace.folder / "agent.py").write_text(HOSTED)
        (workspace.folder / "memory.py").write_text(f"HANGS, CRASHES = {hangs!r}, {crashes!r}")
        return workspace

    yield open_with
    end_hosts()


def test_a_named_function_has_one_process_until_it_is_edited(hosted):
    workspace = hosted(function="agent:judge")
    found = workspace.evaluate(distinct(4))
    assert len({vote.rationale for row in range(4) for vote in found.sheet.said(row)}) == 1
    for count in (1, 2):
        workspace.add(distinct(count))
        workspace.run()
    pid, vote = workspace.show("c0").votes[0].rationale, workspace.show("c1").votes[0]
    assert (vote.rationale, vote.trace.steps) == (pid, [Step("whois")])
    (workspace.folder / "agent.py").write_text(HOSTED.replace("def judge", "async def judge"))
    workspace.add(distinct(3))
    workspace.run()
    assert workspace.show("c2").votes[0].rationale != pid
    eventually(lambda: has_ended(pid))
    assert [workspace.evaluate(distinct(1)).work.calls for _ in "ab"] == [3, 0]


def has_ended(pid):
    try:
        return bool(os.kill(int(pid), 0))
    except ProcessLookupError:
        return True


def test_a_named_functions_process_ends_with_the_command(hosted, tmp_path):
    cases = write_lines(tmp_path / "cases.jsonl", distinct(1))
    done = triage(hosted().folder, "eval", cases, "--json", "--rationales", program=TRIAGE)
    assert has_ended(json.loads(done.stdout)["details"][0]["votes"][0]["rationale"])


@pytest.mark.parametrize(("fault", "said"), [("crashes", "status 3"), ("hangs", "within 4 s")])
def test_a_crash_or_a_hang_costs_only_its_own_vote(hosted, fault, said):
    found = hosted("runs = 1\ntimeout = 4\nconcurrency = 3", **{fault: "c1"}).evaluate(distinct(5))
    votes = [found.sheet.said(row)[0] for row in range(5)]
    assert [vote.verdict for vote in votes] == ["benign", None, "benign", "benign", "benign"]
    assert said in votes[1].error


@pytest.mark.parametrize(
    ("settings", "function", "said"),
    [
        ("", "agent.py:jugde", "no attribute 'jugde'"),
        ("", "none.py:judge", "FileNotFoundError"),
        ('python = "no-python"', "agent:judge", "Python cannot start"),
    ],
)
def test_the_doctor_says_why_a_function_does_not_load(hosted, settings, function, said):
    done = triage(hosted(settings, function=function).folder, "doctor")
    assert (done.returncode, said in " ".join(done.stdout.split()), done.stderr) == (1, True, "")


def test_a_commands_steps_are_kept(open_workspace):
    reply = json.dumps({"verdict": "benign", "trace": FORMS["chat"]})
    workspace = open_workspace(f"[[committee]]\ncommand = ['echo', '{reply}']\nruns = 1")
    assert workspace.evaluate(distinct(1)).sheet.said(0)[0].trace.steps == [WHOIS]
