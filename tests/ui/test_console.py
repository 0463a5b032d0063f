import shutil
import socket
import subprocess
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from support import TRIAGE, alert, decided, distinct, votes

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture
def console(tmp_path):
    """Starts `triage ui` on a workspace, and returns a browser page that has it open."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "memory.py").write_text("raise SystemExit('the wrong memory')")
    processes = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()

        def start(workspace):
            command = [TRIAGE, "--workspace", workspace.folder, "ui", "--port", str(port)]
            processes.append(subprocess.Popen(command, cwd=tmp_path))
            while processes[0].poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            page.requested = []
            page.on("request", lambda request: page.requested.append(request.url))
            page.goto(f"http://127.0.0.1:{port}")
            return page

        yield start
    for process in processes:
        process.kill()
        process.wait()


def test_an_analyst_labels_a_case_and_writes_a_rule(open_workspace, console):
    workspace = open_workspace()
    agreed, split, similar = distinct(1)[0], alert(2, "Torn"), alert(3, "Torn", user="bob")
    workspace.add([agreed, split, alert(4, "Torn"), similar])
    workspace.run(votes=votes([agreed], "b", "b") + votes([split, similar], "b", "m"))
    page = console(workspace)
    expect(page.get_by_text("stands for 2 cases")).to_be_visible()
    expect(page.get_by_text("I say m.")).to_be_visible()
    page.get_by_label("Reason").fill("Seen in an incident")
    page.get_by_label("Rule for future prompts").fill("Backups never fail.")
    page.get_by_role("button", name="Malicious").click()
    expect(page.get_by_text("Seen in an incident")).to_be_visible()
    assert decided(workspace)["c4"].decided_by == "precedent"
    page.get_by_role("button", name="Benign").click()
    expect(page.get_by_text("Nothing disagrees")).to_be_visible()
    assert decided(workspace)["c3"].verdict == "benign"
    page.get_by_role("link", name="Rules").click()
    expect(page.get_by_text("Backups never fail.")).to_be_visible()
    page.get_by_label("New rule").fill("Scanners are fine.")
    page.get_by_role("button", name="Add rule").click()
    expect(page.get_by_text("Rule 2 is active")).to_be_visible()
    assert [u for u in page.requested if not u.startswith(("http://127.0.0.1", "data:"))] == []


def test_hostile_text_stays_text(open_workspace, console, server):
    hostile = f"![x]({server.url}/a) <img src='{server.url}/b'> [link]({server.url}/c)"
    workspace = open_workspace()
    cases = [
        alert(n, hostile, user=f"user{n}", command=hostile) | {"id": f"{n} {hostile}"}
        for n in (1, 2)
    ]
    workspace.add(cases)
    workspace.run(
        votes=[
            vote | {"rationale": hostile, "model": vote["model"] + hostile}
            for vote in votes(cases, "b", "m")
        ]
    )
    workspace.label(cases[0]["id"], "benign", hostile, rule=hostile, analyst=hostile)
    page = console(workspace)
    expect(page.get_by_text("% alike")).to_be_visible()
    assert page.locator(f"a[href*='{server.url}'], img[src*='{server.url}']").count() == 0
    page.get_by_role("button", name="Benign").click()
    expect(page.get_by_text("Nothing disagrees")).to_be_visible()
    page.get_by_role("link", name="Rules").click()
    expect(page.get_by_text("Rule 1, by")).to_be_visible()
    assert server.fetched == []


def test_a_spot_check_is_blind(open_workspace, console):
    workspace = open_workspace("[memory]\nspot_check_rate = 1\n")
    workspace.add([alert(1)])
    workspace.run(votes=votes([alert(1)], "m", "m"))
    page = console(workspace)
    page.get_by_role("link", name="Spot checks").click()
    expect(page.get_by_text("judge it blind")).to_be_visible()
    assert "I say" not in page.content()
    page.get_by_role("button", name="Benign").click()
    expect(page.get_by_text("No spot check waits")).to_be_visible()
    assert (workspace.trust()[0].checks, workspace.trust()[0].errors) == (1, 1)
