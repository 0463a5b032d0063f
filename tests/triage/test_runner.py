import asyncio
import itertools
import signal
import subprocess
import threading
import time

import pytest

from support import TRIAGE, Raw, answer, completion, distinct, triage, write_lines
from triage import InputError


def run(open_workspace, config, count=1, **options):
    workspace = open_workspace(config)
    workspace.add(distinct(count))
    return workspace, workspace.run(**options)


def error(status, message, **headers):
    return Raw(
        status,
        {"error": {"message": message}},
        {k.replace("_", "-"): v for k, v in headers.items()},
    )


def test_each_run_is_its_own_call_and_a_repeat_makes_none(open_workspace, server):
    workspace, result = run(
        open_workspace, server.member() + server.member("openai/other", runs=2), 3
    )
    assert result.work.calls == len(server.requests) == 15
    assert not any("n" in request.body for request in server.requests)
    assert workspace.run().work.calls == 0


def test_concurrency_is_reached_and_not_exceeded(open_workspace, server):
    gate = threading.Barrier(4, timeout=20)
    server.reply = lambda request: (gate.wait(), answer("benign"))[1]
    run(open_workspace, server.member(runs=1, concurrency=4), 16)
    assert (server.peak, len(server.requests)) == (4, 16)


def test_the_rate_limit_spaces_calls(open_workspace, server):
    started = time.monotonic()
    run(open_workspace, server.member(runs=1, calls_per_minute=600), 5)
    assert server.requests[-1].at - started >= 0.4


def test_run_stops_at_a_split(open_workspace, server):
    server.reply = lambda request: answer(
        "benign" if request.body["model"] == "other" else "malicious"
    )
    _, result = run(open_workspace, server.member() + server.member("openai/other"), 4)
    assert (result.work.calls, result.totals.queue_items) == (8, 4)


@pytest.mark.parametrize(("late_splits", "least", "most"), [(False, 600, 1000), (True, 1700, 1800)])
def test_run_stops_early_only_for_a_committee_that_rarely_splits_late(
    open_workspace, server, late_splits, least, most
):
    server.reply = lambda request: answer(
        "malicious" if late_splits and request.repeat == 2 else "benign"
    )
    _, result = run(open_workspace, server.member() + server.member("openai/other"), 300)
    assert least <= result.work.calls <= most


def test_retry_after_is_honoured_by_the_only_retry_layer(open_workspace, server):
    server.reply = lambda request: error(429, "slow down", Retry_After="0.3")
    _, result = run(open_workspace, server.member(runs=1, retries=2))
    assert len(server.requests) == 3
    assert all(b.at - a.at >= 0.3 for a, b in itertools.pairwise(server.requests))
    assert result.totals.by_status["pending"] == 1


@pytest.mark.parametrize(
    ("response", "remedy"),
    [
        (error(401, "Incorrect API key: sk-test-key"), "api_key_env"),
        (error(429, "insufficient_quota"), "Add credit"),
        (error(404, "no such model"), "model's name"),
        (error(429, "later", Retry_After="4000"), "Run again later"),
        (error(500, "down, sk-test-key"), "keeps failing"),
    ],
)
def test_a_hopeless_member_is_stopped_quickly(
    open_workspace, server, monkeypatch, response, remedy
):
    monkeypatch.setenv("MY_KEY", "sk-test-key")
    server.reply = lambda request: response if request.body["model"] == "bad" else answer("benign")
    workspace, result = run(
        open_workspace,
        server.member("openai/bad", runs=1, concurrency=2, api_key_env="MY_KEY")
        + server.member(runs=2),
        100,
    )
    assert remedy in result.work.stopped["openai/bad"]
    assert sum(request.body["model"] == "bad" for request in server.requests) <= (
        80 if response.status == 500 else 2
    )
    assert result.totals.by_source["committee"] == 100
    assert not any(b"sk-test-key" in path.read_bytes() for path in workspace.folder.iterdir())


def test_a_key_goes_only_where_the_config_sends_it(open_workspace, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-real")
    run(open_workspace, server.member(runs=1))
    assert "sk-real" not in str(server.requests[0].headers)
    _, result = run(open_workspace, server.member(api_key_env="UNSET_KEY"), 2)
    assert "UNSET_KEY" in result.work.stopped["openai/scripted"]


@pytest.mark.parametrize(
    "reply",
    [
        *(completion(answer("benign"), end) for end in ("length", "model_length", "error")),
        "{}",
        Raw(200, {"choices": []}),
        Raw(200, "text"),
        error(400, "bad"),
    ],
)
def test_a_bad_reply_is_a_failed_vote_and_the_next_run_asks_again(open_workspace, server, reply):
    server.reply = lambda request: reply
    workspace, result = run(open_workspace, server.member(retries=0))
    assert result.totals.by_status["pending"] == 1
    assert all(vote.error and vote.verdict is None for vote in workspace.show("c0").votes)
    server.reply = lambda request: answer("benign")
    assert workspace.run().totals.by_source["committee"] == 1


def test_a_slow_reply_times_out(open_workspace, server):
    server.reply = lambda request: (time.sleep(2), answer("benign"))[1]
    workspace, _ = run(open_workspace, server.member(runs=1, timeout=0.2, retries=0))
    assert "no answer" in workspace.show("c0").votes[0].error


def test_refused_parameters_are_dropped_and_the_vote_says_so(open_workspace, server):
    def picky(request):
        refused = [
            name
            for name in ("temperature", "response_format", "max_tokens")
            if name in request.body
        ]
        return error(400, f"Unsupported parameter: '{refused[0]}'") if refused else answer("benign")

    server.reply = picky
    workspace, result = run(open_workspace, server.member(runs=1, concurrency=1), 5)
    assert (result.totals.by_source["committee"], len(server.requests)) == (5, 8)
    assert workspace.show("c4").votes[0].settings == {
        "model": "openai/scripted",
        "max_completion_tokens": 2000,
    }


def test_a_case_too_long_for_the_context_is_shortened_visibly(open_workspace, server):
    server.reply = lambda r: (
        error(400, "maximum context length exceeded") if len(r.text) > 4000 else answer("benign")
    )
    workspace = open_workspace(server.member(runs=1))
    workspace.add([{"id": "long", "dump": "lorem ipsum " * 9000, "command": "whoami"}])
    assert workspace.run().work.shortened == 1
    assert "characters cut]" in server.requests[-1].case
    assert "command: whoami" in server.requests[-1].case
    assert workspace.show("long").votes[0].shortened


def test_the_daily_cap_holds_across_runs(any_database, open_workspace, server):
    workspace, result = run(open_workspace, "max_calls_per_day = 7\n" + server.member(runs=1), 10)
    assert "max_calls_per_day" in result.work.stopped["openai/scripted"]
    workspace.run()
    assert len(server.requests) == 7
    _, result = run(open_workspace, "max_calls_per_day = 10\n" + server.member(runs=1), 10)
    assert (len(server.requests), result.totals.by_status["pending"]) == (10, 0)


def test_max_cost_is_not_exceeded(open_workspace, server):
    _, result = run(
        open_workspace, server.member(input_price=100, output_price=0), 20, max_cost=0.55
    )
    assert (len(server.requests), result.work.cost) == (5, pytest.approx(0.5))


def test_a_dry_run_estimates_and_an_unknown_price_stays_unknown(open_workspace, server):
    _, result = run(open_workspace, server.member("openai/gpt-4o-mini"), 4, dry_run=True)
    assert result.work.calls == 12
    assert 0 < result.work.cost < 0.01
    workspace, result = run(open_workspace, server.member(), 4, dry_run=True)
    assert (result.work.cost, server.requests) == (None, [])
    with pytest.raises(InputError, match="input_price"):
        workspace.run(max_cost=1)


@pytest.mark.parametrize("command", ["run", "eval"])
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_after_an_interruption_only_the_missing_calls_are_made(
    open_workspace, server, tmp_path, command, how
):
    workspace = open_workspace(server.member(concurrency=2))
    cases = write_lines(tmp_path / "cases.jsonl", distinct(8))
    released, order = threading.Event(), itertools.count()
    server.reply = lambda request: (next(order) < 10 or released.wait(60), answer("benign"))[1]

    def stored():
        with workspace.database.reading() as connection:
            return connection.exec_driver_sql("SELECT count(*) FROM votes").scalar()

    with subprocess.Popen(
        [TRIAGE, "--workspace", workspace.folder, command, cases],
        stderr=subprocess.PIPE,
        # A shell's background job ignores Ctrl-C, and so would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while (stored() < 10 or len(server.requests) < 12) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(how)
        assert b"Traceback" not in process.communicate(timeout=30)[1]
    released.set()
    assert triage(workspace.folder, command, cases).returncode == 0
    assert (len(server.requests), stored()) == (12 + 14, 24)


def test_it_runs_inside_a_notebooks_event_loop(open_workspace, server):
    async def cell():
        return run(open_workspace, server.member())[1]

    assert asyncio.run(cell()).work.calls == 3
