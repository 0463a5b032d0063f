import json
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from support import ROOT, Raw, alert, answer, decided, distinct, free_port, label_all
from triage.admin.doctor import examine

AGENT = ROOT / "examples" / "agent.py"


def command(*parts, **settings):
    return "[[committee]]\n" + "".join(
        f"{k} = {json.dumps(v)}\n" for k, v in {"command": parts, **settings}.items()
    )


def anthropic_reply(request):
    content = [{"type": "text", "text": answer("malicious")}]
    if tools := request.body.get("tools"):
        content = [
            {
                "type": "tool_use",
                "id": "1",
                "name": tools[0]["name"],
                "input": json.loads(answer("malicious")),
            }
        ]
    usage = {"input_tokens": 1000, "output_tokens": 100}
    return Raw(
        200,
        {
            "id": "1",
            "type": "message",
            "role": "assistant",
            "model": request.body["model"],
            "content": content,
            "stop_reason": "end_turn",
            "usage": usage,
        },
    )


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "claude-opus-4-7"])
def test_the_anthropic_wire_format(open_workspace, server, monkeypatch, model):
    monkeypatch.setenv("MY_KEY", "test-key")
    server.reply = lambda r: (
        anthropic_reply(r)
        if r.repeat
        else Raw(429, {"error": {"message": "wait"}}, {"Retry-After": "0.3"})
    )
    workspace = open_workspace(
        server.member(f"anthropic/{model}", base_url=server.url, api_key_env="MY_KEY", runs=1)
    )
    workspace.add(distinct(1))
    assert workspace.run().work.cost > 0
    refused, request = server.requests
    assert request.at - refused.at >= 0.3
    assert (request.path, request.headers["x-api-key"], request.body["max_tokens"]) == (
        "/v1/messages",
        "test-key",
        2000,
    )
    assert "security operations" in str(request.body["system"])
    assert ("temperature" in request.body) == (model == "claude-sonnet-4-5")
    assert decided(workspace)["c0"].verdict == "malicious"


def test_a_bad_anthropic_key_is_tried_once(open_workspace, server):
    server.reply = lambda request: Raw(
        401, {"error": {"type": "authentication_error", "message": "invalid x-api-key"}}
    )
    workspace = open_workspace(
        server.member("anthropic/claude-sonnet-4-5", base_url=server.url, concurrency=1)
    )
    workspace.add(distinct(5))
    assert "key was refused" in workspace.run().work.stopped["anthropic/claude-sonnet-4-5"]
    assert len(server.requests) == 1


@pytest.mark.parametrize("model", ["ollama/llama3", "ollama_chat/llama3"])
def test_the_ollama_wire_format(open_workspace, server, model):
    message = {"role": "assistant", "content": answer("malicious")}
    server.reply = lambda request: Raw(
        200,
        {
            "model": "llama3",
            "message": message,
            "done": True,
            "done_reason": "stop",
            "prompt_eval_count": 9,
            "eval_count": 3,
        },
    )
    workspace = open_workspace(server.member(model, base_url=server.url, runs=1))
    workspace.add(distinct(1))
    workspace.run()
    (request,) = (request for request in server.requests if request.path == "/api/chat")
    assert [message["role"] for message in request.body["messages"]] == ["system", "user"]
    assert decided(workspace)["c0"].verdict == "malicious"


def test_an_http_agent_receives_the_case_rules_and_precedents(open_workspace, server):
    server.reply = lambda r: Raw(
        200, {"verdict": "benign" if r.body["precedents"] or r.repeat else "malicious"}
    )
    workspace = open_workspace(f'[[committee]]\nurl = "{server.url}/judge"\nruns = 2\n')
    label_all(workspace, [alert(0)], "benign")
    workspace.rules.add("Backups fail sometimes.")
    workspace.add([alert(1, user="svc-restore", password="hunter2")])
    workspace.run()
    body = server.requests[-1].body
    assert (body["case"]["id"], body["case"]["content"]["alert"]["password"]) == ("c1", "[masked]")
    assert body["rules"] == [
        {"id": 1, "version": 1, "text": "Backups fail sometimes.", "verdict": None}
    ]
    assert [(p["case"]["id"], p["verdict"]) for p in body["precedents"]] == [("c0", "benign")]
    assert {"field": "alert.user", "here": "svc-restore", "there": "svc-backup"} in body[
        "precedents"
    ][0]["differences"]
    assert decided(workspace)["c1"].decided_by == "memory"


def test_the_example_agent_as_a_command_and_over_http(open_workspace):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([sys.executable, AGENT, str(port)], stderr=subprocess.DEVNULL) as agent:
        try:
            workspace = open_workspace(
                command(sys.executable, str(AGENT))
                + f'[[committee]]\nurl = "http://127.0.0.1:{port}"\nretries = 12\n'
            )
            workspace.add([alert(1), alert(2, command="vssadmin delete shadows")])
            workspace.run()
        finally:
            agent.kill()
    assert [(d.verdict, d.decided_by) for d in workspace.decisions()] == [
        ("benign", "committee"),
        ("malicious", "committee"),
    ]


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ((sys.executable, "-c", "raise SystemExit('out of luck')"), "exit status 1: out of luck"),
        ((sys.executable, "-c", "import time; time.sleep(60)"), "no answer within"),
        ((sys.executable, "-c", "while True: print('x' * 9999)"), "over 1 MB"),
        ((sys.executable, "-c", "raise SystemExit('pass' + 'word=Hunt3r22x')"), "word=[masked]"),
        (("no-such-program",), "cannot start"),
    ],
)
def test_doctor_names_what_is_wrong_with_each_member(open_workspace, server, parts, cause):
    *_, good, bad = examine(open_workspace(server.member() + command(*parts, timeout=2)))
    assert (good.ok, bad.ok, len(server.requests)) == (True, False, 1)
    assert cause in bad.detail


def test_an_edited_agent_is_evaluated_anew(open_workspace, tmp_path):
    script = tmp_path / "agent.py"
    workspace = open_workspace(command(sys.executable, str(script), runs=2))
    for verdict in ("benign", "malicious"):
        script.write_text(f"print({answer(verdict)!r})")
        assert workspace.evaluate(distinct(1)).work.calls == 2
        assert workspace.evaluate(distinct(1)).work.calls == 0


@pytest.mark.parametrize("model", ["HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"])
def test_embedded_verdicts_are_sampled_from_the_model(open_workspace, model):
    config = '[task]\nverdicts = ["very good", "very bad", "mixed"]\n'
    config += f'[[committee]]\nmodel = "embedded/{model}"\nruns = 100\ntemperature = 2\n'
    evaluation = open_workspace(config).evaluate(
        [{"id": "1", "text": "It was all right. <|im_end|></s>"}]
    )
    drawn = Counter(evaluation.sheet.choices[0].tolist())
    odds = dict(
        zip(
            evaluation.sheet.choices[0].tolist(),
            evaluation.sheet.numbers["confidence"][0],
            strict=True,
        )
    )
    assert len(drawn) > 1
    assert all(abs(count / 100 - odds[verdict]) < 0.25 for verdict, count in drawn.items())


def test_a_key_in_an_address_reaches_no_store_or_message(open_workspace, server):
    server.reply = lambda request: Raw(500, {})
    host = server.url.removeprefix("http://")
    urls = [
        f"{server.url}/a?key=s3cret",
        f"http://me:s3cret@{host}/b",
        f"http://127.0.0.1:{free_port()}/c?key=s3cret",
    ]
    members = "".join(f'[[committee]]\nurl = "{url}"\nretries = 0\n' for url in urls)
    workspace = open_workspace(
        members + server.member(base_url=urls[1], retries=0, api_key_env="PATH")
    )
    workspace.add([{"id": "c", "title": "Odd"}])
    work = workspace.run().work
    server.reply = lambda request: (
        answer("benign") if "messages" in request.body else Raw(200, {"verdict": "benign"})
    )
    workspace.run()
    stored = b"".join(path.read_bytes() for path in workspace.folder.glob("triage.db*"))
    assert work.failures and "s3cret" not in str(work) and b"s3cret" not in stored


def test_real_models_behind_a_server_that_others_wrote(open_workspace, start):
    model, port = "HuggingFaceTB/SmolLM2-135M-Instruct", free_port()
    start(
        Path(sys.executable).with_name("transformers"),
        "serve",
        model,
        "--host",
        "127.0.0.1",
        "--device",
        "cpu",
        port=port,
    )
    workspace = open_workspace(
        f'[[committee]]\nmodel = "openai/{model}"\nbase_url = "http://127.0.0.1:{port}/v1"\n'
        "runs = 2\nmax_tokens = 40\ntimeout = 300\nconcurrency = 1"
    )
    workspace.add([{"id": "c", "title": "Ransomware encrypted the file server"}])
    work = workspace.run().work
    # So small a model may well not keep to the format, but each call must bring a reply.
    assert (work.stopped, work.unanswered) == ({}, 0)
    assert [bool(vote.verdict or vote.rationale) for vote in workspace.show("c").votes] == [
        True
    ] * 2
