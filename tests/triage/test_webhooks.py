import json
import threading

import pytest
from sending import Clock, sending

from support import TRIAGE, Raw, distinct, eventually, free_port, quick_triage, triage, votes
from triage import InputError, Workspace


@pytest.fixture
def clock(monkeypatch, server):
    monkeypatch.setenv("TRIAGE_WEBHOOK_SECRET", "shared")
    server.reply = lambda request: Raw(200, {})
    return Clock(monkeypatch)


def hook(server, name="webhook", more=""):
    return f'[[webhook]]\nname = "{name}"\nurl = "{server.url}/{name}"\n{more}\n'


def events(server, name="webhook"):
    batches = (r.body["decisions"] for r in server.requests if r.path == f"/{name}")
    return [(d["id"], d["verdict"], d["status"]) for batch in batches for d in batch]


def test_changes_within_seconds_are_sent_as_their_outcome(
    any_database, open_workspace, server, clock
):
    workspace = open_workspace(hook(server))
    with sending(workspace, clock) as wait:
        workspace.add(distinct(2))
        wait(60)
        workspace.run(votes=votes(distinct(1), "b", "m"))
        wait()
        workspace.label("c0", "benign", learn=False)
        wait(6)
        assert events(server) == [("c0", "benign", "settled")]
        done = workspace.review.label(["c0"], "malicious", analyst="colleague")
        workspace.review.undo(done.numbers)
        wait(300)
    assert events(server)[1:] == [("c1", None, "pending")]


def test_a_new_guess_is_no_news_but_an_escalation_is(open_workspace, server, clock):
    workspace = open_workspace(hook(server))
    workspace.add(distinct(1))
    with sending(workspace, clock) as wait:
        guesses = []
        for cast in ("mmb", "mbb", "mmm"):
            workspace.run(votes=votes(distinct(1), *cast))
            guesses.append(workspace.decision("c0").verdict)
            wait(6)
    assert guesses == ["malicious", "benign", "malicious"]
    assert events(server) == [("c0", "malicious", "review"), ("c0", "malicious", "provisional")]


def test_an_attack_hurries_what_changed_before_it(open_workspace, server, clock):
    workspace = open_workspace(hook(server, more="hold_seconds = 600"))
    workspace.add(distinct(2))
    with sending(workspace, clock) as wait:
        workspace.label("c1", "benign")
        workspace.label("c0", "malicious")
        wait(2)
    assert [id for id, _, _ in events(server)] == ["c1", "c0"]


def test_a_case_that_leaves_the_filter_is_taken_back(open_workspace, server, clock):
    workspace = open_workspace(hook(server, more='statuses = ["settled"]\nverdicts = ["benign"]'))
    workspace.add(distinct(2))
    with sending(workspace, clock) as wait:
        done = workspace.review.label(["c0"], "benign")
        workspace.label("c1", "malicious")
        wait(400)
        workspace.review.undo(done.numbers)
        wait(16)
    assert events(server) == [("c0", "benign", "settled"), ("c0", None, "pending")]


def test_a_dry_run_prints_each_message_but_no_secret_address(open_workspace, server):
    workspace = open_workspace(hook(server, "secret") + '[[notify]]\nurl_env = "UNSET"')
    workspace.add(distinct(1))
    workspace.label("c0", "malicious")
    printed = triage(workspace.folder, "destinations", "send", "--dry-run").stdout
    message, request = map(json.loads, printed.splitlines())
    assert (message["title"], request["url"]) == ("Grayzone: 1 new escalation", server.url)
    assert (request["body"]["decisions"][0]["id"], server.requests) == ("c0", [])


def test_a_restore_sends_each_decision_again(open_workspace, server, clock, tmp_path):
    workspace = open_workspace(hook(server))
    workspace.add(distinct(1))
    workspace.label("c0", "benign")
    with sending(workspace, clock) as wait:
        wait(6)
    workspace.backup(tmp_path / "b.zip")
    triage(tmp_path / "restored", "restore", tmp_path / "b.zip")
    with sending(Workspace(tmp_path / "restored"), clock) as wait:
        wait(6)
    assert events(server) == [("c0", "benign", "settled")] * 2


def test_a_destination_that_hangs_delays_no_other_and_outlasts_a_kill(
    any_database, open_workspace, server, clock, start
):
    alive, taken = threading.Event(), []

    def reply(request):
        if request.path != "/good" and not alive.is_set():
            alive.wait()
            return Raw(500, {})
        taken.append(request)
        return Raw(200, {})

    server.reply = reply
    dead = [f"dead{n}" for n in range(8)]
    chat = f'[[notify]]\nurl = "json://127.0.0.1:{server.server_port}/chat"\n'
    workspace = open_workspace(chat + "".join(hook(server, name) for name in [*dead, "good"]))
    workspace.add(distinct(2))
    serving = start(TRIAGE, "--workspace", workspace.folder, "serve", port=free_port())
    for count, id in enumerate(("c0", "c1"), 1):
        workspace.label(id, "malicious", learn=False)
        eventually(lambda count=count: len(events(server, "good")) == count)
    assert "Another process" in triage(workspace.folder, "destinations", "send", "good").stderr
    serving.kill()
    alive.set()
    start(quick_triage(), "--workspace", workspace.folder, "serve", port=free_port())
    eventually(lambda: all(events(server, name)[-1][0] == "c1" for name in dead))
    assert {tuple(e[0] for e in events(server, name)[-2:]) for name in dead} == {("c0", "c1")}
    eventually(
        lambda: sum(int(r.body["title"].split()[1]) for r in taken if r.path == "/chat") == 2
    )
    assert len(events(server, "good")) == 2


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('[[webhook]]\nurl = "http://a"\n' * 2, "two destinations are called 'webhook'"),
        ('[webhook]\nurl = "http://a"\nverdicts = ["evil"]', "'evil', in the destination"),
        ("[[notify]]", r"notify\[1\]: give either url_env"),
        ('[[write_back]]\nproduct = "splunk"\nurl = "https://u:p@a"\ntoken_env = "T"', "no user"),
    ],
)
def test_a_mistake_names_its_place(open_workspace, config, cause):
    with pytest.raises(InputError, match=cause):
        open_workspace(config)
