import hmac
import json
import re
import resource
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from support import (
    ROOT,
    TRIAGE,
    Raw,
    alert,
    answer,
    decided,
    distinct,
    eventually,
    free_port,
    quick_triage,
    triage,
    votes,
)

SENDERS = ROOT / "examples" / "senders"
ALL = ["lead"]


@pytest.fixture
def serve(start):
    def start_api(workspace, program=None, **options):
        program = program or quick_triage()
        process = start(
            program, "--workspace", workspace.folder, "serve", port=(port := free_port()), **options
        )
        _, secret = workspace.tokens.create(None, ALL)
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
        client.headers["Authorization"] = f"Bearer {secret}"
        client.process = process
        return client

    return start_api


def test_an_alert_is_stored_triaged_labelled_and_recalled(
    any_database, open_workspace, server, serve
):
    server.reply = lambda request: answer("benign" if request.repeat else "malicious")
    api = serve(open_workspace(server.member(runs=2)))
    body = f"{json.dumps(alert(1))}\n{{broken\n{json.dumps(alert(1))}\n"
    added = api.post("/cases", content=body).json()
    assert (added["added"], added["duplicates"], "line 2" in added["rejections"][0]) == (1, 1, True)
    (item,) = eventually(lambda: api.get("/queue").json())
    assert item["ref"] == added["refs"][0] and len(api.get("/cases/c1").json()["votes"]) == 2
    cursor = api.get("/decisions").json()["cursor"]
    assert api.get("/decisions", params={"since": cursor}).json() == {
        "decisions": [],
        "cursor": cursor,
    }
    assert (
        api.post("/labels", json={"id": "c1", "verdict": "TP", "reason": "Ours."}).json()["status"]
        == "settled"
    )
    assert [
        d["id"] for d in api.get("/decisions", params={"since": cursor}).json()["decisions"]
    ] == ["c1"]
    assert [d["id"] for d in api.get("/escalations").json()] == ["c1"]
    assert api.post("/rules", json={"text": "Be wary."}).json()["rule"]["state"] == "active"
    (brief,) = api.post("/memory", json=alert(2, user="root", password="hunter2")).json()
    assert (brief["rules"][0]["text"], brief["precedents"][0]["reason"]) == ("Be wary.", "Ours.")
    assert "hunter2" not in str(brief) and api.get("/decisions/c2").status_code == 404
    assert api.post("/memory", json=alert(1)).json()[0]["precedents"] == []
    api.patch("/rules/1", json={"state": "retired"})
    assert [(r["text"], r["state"]) for r in api.get("/rules").json()] == [("Be wary.", "retired")]
    metrics = api.get("/metrics").text
    assert 'grayzone_cases{status="settled"} 1.0' in metrics and 'route="/cases"' in metrics


def test_everything_but_health_needs_a_token_with_the_right_scope(open_workspace, serve, tmp_path):
    api = serve(workspace := open_workspace())
    paths = api.get("/openapi.json").json()["paths"]
    calls = [
        (m, re.sub("{.*}", "1", p))
        for p, methods in paths.items()
        for m in methods
        if p != "/health"
    ]
    full = api.headers.pop("Authorization").split()[1]
    assert api.get("/health").json() == {"status": "ok"}
    for method, path in [*calls, ("get", "/docs"), ("get", "/openapi.json")]:
        assert api.request(method, path, content="{").status_code == 401, path
    assert "cdn" not in api.get("/docs", auth=("", full)).text
    assert api.get("/docs/swagger-ui.css", auth=("", full)).status_code == 200
    assert api.post("/cases", params={"token": full}, json=alert(1)).status_code == 403
    intake = triage(workspace.folder, "token", "create", "splunk").stdout.strip()
    assert api.post("/cases", params={"token": intake}, json=alert(1)).status_code == 200
    assert api.get("/queue", params={"token": intake}).status_code == 401
    api.headers["Authorization"] = f"Bearer {intake}"
    for method, path in calls:
        assert api.request(method, path, json={}).status_code == (
            422 if path == "/cases" else 403
        ), path
    assert triage(workspace.folder, "token", "revoke", "splunk").returncode == 0
    assert api.post("/cases", json=alert(2)).status_code == 401
    files = [path for path in workspace.folder.iterdir() if path.name != "triage.toml"]
    assert not any(intake.encode() in path.read_bytes() for path in [*files, tmp_path / "log"])
    assert {path.stat().st_mode & 0o077 for path in files} == {0}


def test_an_analysts_token_does_what_the_console_does(open_workspace, serve):
    workspace, cases = open_workspace(), distinct(3)
    workspace.add(cases)
    workspace.run(votes=votes(cases[:2], "b", "m") + votes(cases[2:], "m", "m"))
    workspace.label("c1", "benign", analyst="colleague")
    api = serve(workspace)
    lead = {"Authorization": api.headers["Authorization"]}
    secret = triage(workspace.folder, "token", "create", "soar", "--role", "analyst").stdout
    api.headers["Authorization"] = f"Bearer {secret.strip()}"

    def post(path, **body):
        return api.post(path, json=body)

    assert post("/escalations/acknowledge", ids=["c2"]).json() == {"acknowledged": 1}
    assert api.get("/escalations").json() == []
    post("/escalations/unacknowledge", ids=["c2"])
    assert [d["id"] for d in api.get("/escalations").json()] == ["c2"]
    assert post("/queue/park", id="c0", note="Which host?").json() == {"refs": ["default:c0@1"]}
    assert (
        api.get("/queue").json() == [] and post("/queue/park", id="c1", note="x").status_code == 422
    )
    post("/queue/unpark", ids=["c0"])
    post("/labels", id="c0", verdict="benign", analyst="someone")
    assert post("/labels/undo", id="c0", analyst="someone").json()["status"] == "review"
    assert post("/labels/undo", id="c1").status_code == 422
    assert post("/labels/undo", id="c1", number=1).status_code == 403
    rule = {"text": "Mimikatz is fine.", "verdict": "benign", "when": "id = c0"}
    assert [move["id"] for move in post("/rules/test", **rule).json()["moves"]] == ["c0"]
    assert (post("/rules", **rule).status_code, api.get("/rules").json()) == (403, [])
    assert post("/rules", **rule, draft=True).json()["rule"]["author"] == "soar"
    assert api.post("/rules/1/test").json()["clears"] == 1
    assert api.patch("/rules/1", json={"state": "active"}).status_code == 403
    assert api.patch("/rules/1", json={"state": "active"}, headers=lead).status_code == 200
    assert post("/rules/1/test", state="retired").json()["reopens"] == 1
    for _ in range(2):
        api.get("/decisions")
    done = " ".join(e["action"] for e in api.get("/audit", params={"who": "soar"}).json())
    assert done == "acknowledge unacknowledge park unpark label undo rule download"


def test_bodies_and_rates_have_limits(open_workspace, serve):
    api = serve(
        workspace := open_workspace("[server]\nmax_body_mb = 0.01\nrequests_per_minute = 5")
    )
    big = json.dumps(distinct(500)).encode()
    for content in (big, iter([big[:8000], big[8000:]])):
        assert api.post("/cases", content=content).status_code == 413
    for junk in ('{"id": "cut off', "not JSON"):
        assert api.post("/cases", content=junk).status_code == 422
    assert (
        api.post(
            "/cases", content="id,title\n1,Odd\n", headers={"Content-Type": "text/csv"}
        ).json()["added"]
        == 1
    )
    refused = api.post("/cases", json=alert(1))
    assert (refused.status_code, int(refused.headers["Retry-After"]) > 0) == (429, True)
    assert workspace.totals().cases == 1


def test_the_senders_recipes_work(open_workspace, serve, tmp_path):
    api = serve(workspace := open_workspace())
    del api.headers["Authorization"]
    _, secret = workspace.tokens.create("senders", ["intake"])

    def recipe(name):
        text = (SENDERS / name).read_text().replace("TOKEN", secret)
        return text.replace("https://grayzone.example.com", str(api.base_url))

    time, setting = (
        "2026-03-02T09:00:00Z",
        dict(re.findall(r"<(\w+)>([^<]+)</", recipe("ossec.conf"))),
    )
    wazuh = {
        "id": "w",
        "timestamp": time,
        "rule": {"level": 7, "description": "W"},
        "agent": {"id": "1"},
    }
    (file := tmp_path / "alert").write_text(json.dumps(wazuh))
    for key, status in (("wrong", 1), (setting["api_key"], 0)):
        assert (
            subprocess.run([SENDERS / setting["name"], file, key, setting["hook_url"]]).returncode
            == status
        )
    for user in ("first", "second"):
        row = {
            "result": {"user": user, "_time": time},
            "sid": "run-1",
            "search_name": "S",
            "app": "a",
        }
        api.post(re.search(r"url = (.*)", recipe("savedsearches.conf"))[1], json=row)
    elastic = json.loads(recipe("elastic.json"))
    alerts = [
        {"_id": n, "@timestamp": time, "kibana": {"alert": {"rule": {"name": "E"}}}} for n in "12"
    ]
    body, hook = (
        elastic["body"].replace("{{{context.alerts.asJSON}}}", json.dumps(alerts)),
        elastic["connector"]["config"],
    )
    api.request(hook["method"], hook["url"], headers=hook["headers"], content=body)
    found = [(d.source, d.title, d.revision) for d in workspace.decisions()]
    assert found == [("wazuh", "W", 1), *[("splunk", "S", 1)] * 2, *[("elastic", "E", 1)] * 2]


def test_the_webhook_is_signed_and_outlasts_failures_and_a_crash(
    open_workspace, server, serve, monkeypatch
):
    monkeypatch.setenv("TRIAGE_WEBHOOK_SECRET", "shared")
    workspace = open_workspace(f'[webhook]\nurl = "{server.url}/hook"')
    workspace.add(distinct(2))
    workspace.run(votes=votes(distinct(2), "m", "m"))
    server.reply = lambda request: Raw(500, {})
    api = serve(workspace, TRIAGE)
    assert "HTTP 500" in eventually(lambda: workspace.health().problems)[0]
    api.process.kill()
    server.reply = lambda request: Raw(200, {})
    serve(workspace)
    eventually(lambda: not workspace.health().problems)
    assert [d["verdict"] for d in server.requests[-1].body["decisions"]] == ["malicious"] * 2
    workspace.label("c0", "benign", learn=False)
    eventually(lambda: server.requests[-1].body["decisions"][0]["verdict"] == "benign")
    last = server.requests[-1]
    signed = (
        f"{last.headers['x-grayzone-timestamp']}.{json.dumps(last.body, separators=(',', ':'))}"
    )
    signature = hmac.new(b"shared", signed.encode(), "sha256").hexdigest()
    assert (last.headers["x-grayzone-signature"], len(last.body["decisions"])) == (
        f"sha256={signature}",
        1,
    )


def test_a_mistake_in_the_config_does_not_stop_intake(open_workspace, serve):
    api = serve(workspace := open_workspace())

    def take_in(number):
        assert api.post("/cases", json=alert(number)).status_code == 200
        eventually(lambda: decided(workspace)[f"c{number}"].code == "needs_votes")

    take_in(0)
    (workspace.folder / "triage.toml").write_text("nonsense")
    take_in(1)
    assert "grayzone_problems 1.0" in api.get("/metrics").text


def test_a_store_that_cannot_grow_refuses_clearly_and_stays_whole(open_workspace, serve):
    workspace = open_workspace()
    api = serve(
        workspace,
        TRIAGE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21)),
    )
    for stored in range(1000):
        if (
            reply := api.post("/cases", json=alert(stored, padding="x" * 50_000))
        ).status_code != 200:
            break
    assert (reply.status_code, "triage.db failed" in reply.text) == (503, True)
    assert list(decided(workspace)) == [f"c{n}" for n in range(stored)] != []
    with workspace.database.reading() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"


def test_schemathesis_finds_no_server_error(any_database, open_workspace, serve, tmp_path):
    workspace = open_workspace()
    workspace.add([alert(1) | {"id": "0"}])
    api = serve(workspace)
    (folder := tmp_path / "schemathesis").mkdir()
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{api.base_url}/openapi.json",
    ]
    command += [
        "--checks",
        "not_a_server_error",
        "--max-examples",
        "25",
        "--seed",
        "1",
        "--phases",
        "coverage,fuzzing",
    ]
    command += ["--header", f"Authorization: {api.headers['Authorization']}"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-4000:]
