"""Notifications and webhooks, from a real `serve` to receivers on loopback."""

import json
import os
import subprocess
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np

from benchmarks.common import TRIAGE, free_port, records, running, scratch, truth_of
from triage import Workspace
from triage.store import chunks

ATTACKS, DEAD, STREAM_ALERTS, DAYS, LABELS_A_DAY = 15, 4, 3018, 20, 15


class Receiver(ThreadingHTTPServer):
    """Under `/dead` it hangs until `revived`. `/agent` votes as `verdict_of` says."""

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.place = f"127.0.0.1:{self.server_port}"
        self.got: dict[str, list[tuple[float, dict]]] = defaultdict(list)
        self.revived = threading.Event()
        self.verdict_of = lambda case: "malicious"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def config(self, *hooks: str) -> str:
        text = f'max_calls_per_day = 1000000\n[[committee]]\nurl = "http://{self.place}/agent"\nruns = 2\nconcurrency = 32\n'
        text += f'[[notify]]\nurl = "json://{self.place}/chat"\n'
        return text + "".join(
            f'[[webhook]]\nname = "{n}"\nurl = "http://{self.place}/{n}"\n' for n in hooks
        )

    def decisions(self, name: str) -> list[dict]:
        return [decision for _, body in self.got[f"/{name}"] for decision in body["decisions"]]

    def handle_error(self, request: object, client_address: object) -> None:
        pass


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body, reply, status = (
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
            {},
            200,
        )
        if self.path == "/agent":
            reply = {"verdict": self.server.verdict_of(body["case"]), "rationale": "Scripted."}
        elif self.path.startswith("/dead") and not self.server.revived.is_set():
            self.server.revived.wait()
            status = 500
        else:
            self.server.got[self.path].append((time.perf_counter(), body))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def _service(receiver: Receiver, *hooks: str) -> Iterator[tuple[Workspace, httpx.Client, list]]:
    os.environ["TRIAGE_WEBHOOK_SECRET"], port = "benchmark", free_port()
    with scratch(receiver.config(*hooks)) as folder, closing(Workspace(folder)) as workspace:
        headers = {"Authorization": f"Bearer {workspace.tokens.create(None, ['lead'])[1]}"}
        url = f"http://127.0.0.1:{port}"
        api = httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=120)
        yield workspace, api, [TRIAGE, "--workspace", folder, "serve", "--port", port]


def _until(check, seconds: float = 600) -> float:
    end = time.perf_counter() + seconds
    while not check():
        if time.perf_counter() > end:
            raise subprocess.TimeoutExpired("the benchmark", seconds)
        time.sleep(0.02)
    return time.perf_counter()


def escalation_delay(data: Path) -> None:
    """From a stored decision to its arrival, beside destinations that hang; then `kill -9`."""
    receiver, dead = Receiver(), [f"dead{n}" for n in range(DEAD)]
    delays: dict[str, list[float]] = defaultdict(list)
    with _service(receiver, "soar", *dead) as (workspace, api, command):
        with running(command, command[-1]):
            for n in range(ATTACKS):
                api.post("/cases", json={"id": f"a{n}", "title": f"Attack {n}", "tool": f"t-{n}-"})
                decided = _until(lambda n=n: workspace.decision(f"a{n}").verdict == "malicious")
                _until(
                    lambda n=n: len(receiver.got["/chat"]) > n and len(receiver.got["/soar"]) > n
                )
                for path in ("/chat", "/soar"):
                    delays[path].append(receiver.got[path][n][0] - decided)
        receiver.revived.set()
        with running(command, command[-1]):
            _until(lambda: all(d.owed == 0 and d.sent_at for d in workspace.destinations()))
            time.sleep(3)
    for path, name in (("/chat", "notification"), ("/soar", "webhook")):
        print(
            f"{name}: median {np.median(delays[path]):.1f} s, slowest {max(delays[path]):.1f} s, of {ATTACKS}"
        )
    lost = sum(ATTACKS - len({d["id"] for d in receiver.decisions(name)}) for name in dead)
    print(f"{DEAD} hanging webhooks, after kill -9: {lost} of {DEAD * ATTACKS} decisions lost")


def events_per_alert(data: Path) -> None:
    """A stream in twenty parts. An analyst labels from the queue after each, and then time passes."""
    folder, receiver = data / "stream-guide", Receiver()
    cases, truth = records(folder, "cases")[:STREAM_ALERTS], truth_of(folder)
    calls: Counter[str] = Counter()

    def verdict_of(case: dict) -> str:
        """Right, but torn on one case in five."""
        calls[case["id"]] += 1
        torn = sum(case["id"].encode()) % 5 == 0 and calls[case["id"]] % 2
        return (
            {"benign": "malicious", "malicious": "benign"}[truth[case["id"]]]
            if torn
            else truth[case["id"]]
        )

    receiver.verdict_of = verdict_of
    with _service(receiver, "soar") as (workspace, api, command), running(command, command[-1]):
        for day in chunks(cases, -(-len(cases) // DAYS)):
            api.post("/cases", json=day).raise_for_status()
            _until(lambda: not workspace.health().by_status["pending"])
            # A day is long: all that was decided has been sent before anyone labels.
            time.sleep(6)
            for item in api.get("/queue", params={"limit": LABELS_A_DAY}).json():
                api.post("/labels", json={"id": item["ref"], "verdict": truth[item["id"]]})
        _until(lambda: not workspace.health().by_status["pending"])
        time.sleep(8)
        sent, final = receiver.decisions("soar"), list(workspace.decisions())
        last = {d["ref"]: d for d in sent}
        stale = sum(
            last[d.ref]["status"] != d.status
            or (not d.lane and last[d.ref]["verdict"] != d.verdict)
            for d in final
        )
        changes = max(d.cursor for d in final)
    print(
        f"{len(final):,} alerts, {changes:,} changes: {len(sent):,} events ({len(sent) / len(final):.2f} an alert), "
        f"{dict(Counter(d['status'] for d in sent))}; {stale} out of date; {len(receiver.got['/chat'])} notifications"
    )
