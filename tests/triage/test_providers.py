"""Providers' habits, addresses and proxies, all played on loopback."""

import json
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support import Raw, Server, answer, completion, distinct, free_port, triage, write_lines
from triage.admin.doctor import examine
from triage.committee.network import proxy_for


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        for spelling in (name, name.upper()):
            # Setting it first makes pytest undo what the product sets.
            monkeypatch.setenv(spelling, "")
            monkeypatch.delenv(spelling)
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.delenv(name, raising=False)


def member(**settings):
    settings = {"runs": 1, "retries": 0} | settings
    return "[[committee]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items())


def ask(workspace, cases=None):
    return workspace.evaluate(cases or distinct(1))


def ollama_reply(read=9):
    message = {"role": "assistant", "content": answer("benign")}
    return Raw(
        200,
        {"message": message, "done_reason": "stop", "prompt_eval_count": read, "eval_count": 20},
    )


@pytest.mark.parametrize("variable", ["OPENAI_BASE_URL", "OPENAI_API_BASE"])
def test_a_gateway_gets_the_cases_and_the_key(
    open_workspace, server, monkeypatch, tmp_path, variable
):
    monkeypatch.setenv(variable, f"{server.url}/gateway")
    monkeypatch.setenv("OPENAI_API_KEY", "gateway-key")
    workspace = open_workspace(member(model="openai/gpt-4o-mini"))
    said = triage(workspace.folder, "run", write_lines(tmp_path / "c.jsonl", distinct(1))).stderr
    (request,) = server.requests
    assert (request.path, request.headers["authorization"]) == (
        "/gateway/chat/completions",
        "Bearer gateway-key",
    )
    assert f"Cases for openai/gpt-4o-mini go to {server.url}." in said
    assert f"cases go to {server.url};" in examine(workspace)[-1].detail


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("anthropic/claude-sonnet-4-5", "ANTHROPIC_BASE_URL"),
        ("gemini/gemini-2.5-flash", "GEMINI_API_BASE"),
        ("openrouter/meta/llama", "OPENROUTER_API_BASE"),
        ("groq/llama", "GROQ_API_BASE"),
        ("ollama/llama3", "OLLAMA_API_BASE"),
    ],
)
def test_doctor_names_the_server_that_litellm_calls(
    open_workspace, server, monkeypatch, model, variable
):
    monkeypatch.setenv(variable, server.url)
    server.reply = lambda request: Raw(401, {})
    *_, finding = examine(open_workspace(member(model=model, api_key_env="PATH")))
    assert f"cases go to {server.url};" in finding.detail
    assert any("Connection check" in str(request.body) for request in server.requests)


@pytest.mark.parametrize("heeds_truncate", [True, False])
def test_no_vote_counts_that_ollama_gave_on_a_cut_prompt(open_workspace, server, heeds_truncate):
    def ollama(request):
        if request.path != "/api/chat":
            return Raw(404, {})
        context, tokens = request.body["options"]["num_ctx"], len(request.text) // 3
        if tokens > context and heeds_truncate and request.body["truncate"] is False:
            return Raw(400, {"error": "the input length exceeds the context length"})
        return ollama_reply(min(tokens, context))

    server.reply = ollama
    workspace = open_workspace(
        member(model="ollama_chat/m", base_url=server.url, context_tokens=3000)
    )
    result = ask(workspace, [{"id": "long", "dump": "lorem ipsum " * 1500}])
    assert (result.work.shortened, result.summary["failed_votes"]) == (1, 0)
    assert result.summary["input_tokens"] < 3000


def test_ollamas_compatible_route_is_checked_too(open_workspace, server):
    def ollama(request):
        usage = {"prompt_tokens": min(len(request.text) // 3, 4096), "completion_tokens": 20}
        return Raw(
            200,
            completion(answer("benign")).body | {"system_fingerprint": "fp_ollama", "usage": usage},
        )

    server.reply = ollama
    result = ask(open_workspace(server.member(runs=1)), [{"id": "long", "dump": "lorem " * 3000}])
    assert (result.work.shortened, result.summary["input_tokens"] < 4096) == (1, True)


FLAGGED = {"error": {"code": 403, "message": "It requires moderation. Your input was flagged."}}
COUNTS = {"inputTokens": 9, "outputTokens": 0, "totalTokens": 9}


@pytest.fixture
def aws(monkeypatch):
    for name, value in {
        "AWS_ACCESS_KEY_ID": "test-id",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)


def bedrock_reply(text, stop):
    message = {"role": "assistant", "content": [{"text": text}]}
    return Raw(200, {"output": {"message": message}, "stopReason": stop, "usage": COUNTS})


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        ("openrouter/meta/llama", Raw(403, FLAGGED)),
        ("openrouter/meta/llama", Raw(200, FLAGGED)),
        (
            "azure/gpt-4o",
            Raw(
                400,
                {
                    "error": {
                        "code": "content_filter",
                        "message": "It triggered the content management policy.",
                    }
                },
            ),
        ),
        (
            "gemini/gemini-2.5-flash",
            Raw(
                200,
                {
                    "promptFeedback": {"blockReason": "PROHIBITED_CONTENT"},
                    "usageMetadata": {"promptTokenCount": 9},
                },
            ),
        ),
        (
            "gemini/gemini-2.5-flash",
            Raw(
                200,
                {
                    "candidates": [{"finishReason": "SAFETY"}],
                    "usageMetadata": {"promptTokenCount": 9},
                },
            ),
        ),
        ("bedrock/amazon.nova-lite-v1:0", bedrock_reply("Blocked.", "guardrail_intervened")),
        (
            "anthropic/claude-sonnet-4-5",
            Raw(400, {"error": {"message": "Output blocked by content filtering policy"}}),
        ),
    ],
)
def test_each_providers_block_is_a_refusal(open_workspace, server, aws, model, reply):
    server.reply = lambda request: reply
    workspace = open_workspace(member(model=model, base_url=server.url))
    assert ask(workspace).work.stopped == {}
    with workspace.database.reading() as connection:
        assert connection.exec_driver_sql("SELECT refused FROM votes").all() == [(True,)]


def test_bedrock_at_a_private_address_is_signed(open_workspace, server, aws):
    server.reply = lambda request: bedrock_reply(answer("benign"), "end_turn")
    workspace = open_workspace(member(model="bedrock/amazon.nova-lite-v1:0", base_url=server.url))
    assert ask(workspace).summary["failed_votes"] == 0
    assert server.requests[0].headers["authorization"].startswith("AWS4-HMAC-SHA256")


def test_geminis_retry_delay_is_read_from_the_body(open_workspace, server):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "4000s"}]
    error = {"code": 429, "message": "You exceeded your current quota.", "details": details}
    server.reply = lambda request: Raw(429, {"error": error})
    workspace = open_workspace(member(model="gemini/gemini-2.5-flash", base_url=server.url))
    assert "a pause of 4000 s" in ask(workspace).work.stopped["gemini/gemini-2.5-flash"]


def each_kind(url):
    return (
        member(model="openai/m", base_url=url)
        + member(model="ollama_chat/m", base_url=url)
        + member(url=f"{url}/agent")
    )


def test_a_refused_connection_is_called_that(open_workspace):
    findings = examine(open_workspace(each_kind(f"http://127.0.0.1:{free_port()}")))[-3:]
    assert ["the connection was refused" in finding.detail for finding in findings] == [True] * 3


def test_an_untrusted_certificate_is_called_that(open_workspace, tmp_path):
    pem = tmp_path / "own.pem"
    made = [
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-keyout",
        pem,
        "-out",
        pem,
    ]
    subprocess.run(["openssl", "req", *made], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as secure:
        secure.socket = context.wrap_socket(secure.socket, server_side=True)
        threading.Thread(target=secure.serve_forever, args=(0.01,), daemon=True).start()
        findings = examine(open_workspace(each_kind(f"https://127.0.0.1:{secure.server_port}")))
        secure.shutdown()
    assert ["is not trusted" in finding.detail for finding in findings[-3:]] == [True] * 3


@pytest.mark.parametrize("remote", [True, False])
def test_one_proxy_rule_for_models_agents_and_the_webhook(
    open_workspace, server, monkeypatch, remote
):
    with Server() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("TRIAGE_WEBHOOK_SECRET", "test")
        replies = {"chat": ollama_reply(), "agent": Raw(200, {"verdict": "benign"})}
        server.reply = proxy.reply = lambda r: replies.get(r.path.split("/")[-1], answer("benign"))
        # Only the proxy hears of this name.
        url = "http://models.invalid" if remote else server.url
        workspace = open_workspace(each_kind(url) + f'[webhook]\nurl = "{url}/hook"\n')
        workspace.add(distinct(1))
        # A process of its own, as litellm remembers the variables.
        triage(workspace.folder, "run")
        triage(workspace.folder, "destinations", "test")
        proxy.shutdown()
    used, unused = (proxy, server) if remote else (server, proxy)
    assert {"completions", "chat", "agent", "hook"} <= {
        r.path.split("/")[-1] for r in used.requests
    }
    assert unused.requests == []


def test_no_proxy_and_all_proxy_are_read(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", ".corp.invalid")
    hosts = ["a.invalid", "llm.corp.invalid", "localhost:1", "[::1]", "127.0.0.2"]
    assert [proxy_for(f"https://{h}/") for h in hosts] == ["http://proxy.invalid:3128"] + [None] * 4


def test_on_macos_openmp_is_set_before_any_library_loads():
    script = "import os, sys; sys.platform = 'darwin'; import memory\n"
    script += "print(os.environ['OMP_NUM_THREADS'])"
    printed = subprocess.check_output(
        ["env", "-u", "OMP_NUM_THREADS", sys.executable, "-c", script]
    )
    assert printed == b"1\n"
