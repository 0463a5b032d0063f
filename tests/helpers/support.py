"""Sample cases, and a loopback server that plays a provider or an agent."""

import atexit
import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from triage import Filter
from triage.store import set_state, tables
from triage.store.changes import record_change

ROOT = Path(__file__).parents[2]
TRIAGE = str(Path(sys.executable).with_name("triage"))
START = datetime(2026, 3, 2, 9, tzinfo=UTC)


def alert(number, title="Failed login", minutes=None, **fields):
    """By default these differ only in noise, and are too far apart to be related."""
    time = START + timedelta(minutes=240 * number if minutes is None else minutes)
    body = {
        "user": "svc-backup",
        "host": "db-1",
        "service": "sshd",
        "method": "password",
        "zone": "internal",
        "status": 401,
    }
    return {
        "id": f"c{number}",
        "time": time.isoformat(),
        "title": title,
        "alert": body | {"pid": 1000 + number} | fields,
    }


def distinct(count):
    return [
        {"id": f"c{n}", "title": f"Detection {n}", "marker": f"case-{n}-"} for n in range(count)
    ]


def votes(cases, *verdicts):
    """One member for each verdict: `b` is benign, `m` malicious, None a failed vote."""
    names = {"b": "benign", "m": "malicious"}
    return [
        {
            "id": case["id"],
            "model": f"model-{n}",
            "run": 1,
            "verdict": names.get(v, v),
            "rationale": f"I say {v}.",
        }
        for case in cases
        for n, v in enumerate(verdicts)
    ]


def decided(workspace):
    return {decision.id: decision for decision in workspace.decisions()}


def standings(workspace):
    """All that users see of each case's decision."""
    escalated = {decision.ref for decision in workspace.escalations()}
    parked = {decision.ref for decision in workspace.decisions(only=Filter(status="parked"))}
    return {
        d.ref: (
            d.verdict,
            d.status,
            d.lane,
            d.ref in escalated,
            d.ref in parked,
            d.decided_by,
            d.code,
            d.reason,
        )
        for d in workspace.decisions()
    }


def contents(workspace):
    with workspace.database.reading() as connection:
        return {t.name: sorted(map(str, connection.execute(t.select()))) for t in tables.TABLES}


def rebuild(workspace):
    """Throws away all that is derived, and works it out again from the stored evidence."""
    blank = {"status": "pending", "code": "", "reason": ""}
    blank |= dict.fromkeys(
        [
            "lane",
            "verdict",
            "decided_by",
            "label_pk",
            "labelled_as",
            "precedent",
            "overrules",
            "item",
        ]
    )
    blank |= dict.fromkeys(["escalated", "parked", "ask", "urgent", "voted", "surprised"], False)
    with workspace.pipeline.writing() as connection:
        connection.execute(tables.decisions.update().values(blank))
        set_state(connection, trusted=None, calibration=None, calibrated_on=None)
        record_change(connection, "reading")
    workspace.learn()


def label_all(workspace, cases, verdict):
    workspace.add(cases)
    for case in cases:
        workspace.label(case["id"], verdict, learn=False)


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@cache
def quick_programs():
    """A folder with stand-ins for `triage`, `python -P -m` and (`snippet`) `python -c`."""
    folder, helpers = Path(tempfile.mkdtemp()), Path(__file__).parent
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address := str(folder / "socket"))
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, "-P", helpers / "forking.py", str(listener.fileno())],
            pass_fds=[listener.fileno()],
        )
    atexit.register(shutil.rmtree, folder)
    atexit.register(server.kill)
    for program in ("triage", "python", "snippet"):
        (folder / program).write_text(
            f"#!{sys.executable} -IS\nimport sys\nsys.path.append({str(helpers)!r})\n"
            f"import forking\nsys.exit(forking.ask({address!r}, {program!r}, {sys.executable!r}))\n"
        )
        (folder / program).chmod(0o700)
    return folder


def quick_triage():
    return quick_programs() / "triage"


def triage(folder, *arguments, program=None, **options):
    command = [program or quick_triage(), "--workspace", folder, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def answer(verdict, **more):
    return json.dumps({"rationale": f"Looks {verdict}.", "verdict": verdict, **more})


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    repeat: int
    """How often this very request came before."""
    at: float = field(default_factory=time.monotonic)

    @property
    def text(self):
        return "\n".join(str(message["content"]) for message in self.body["messages"])

    @property
    def case(self):
        return re.search(r"<case-(\w{8})>\n(.*)\n</case-\1>", self.text, re.DOTALL)[2]


@dataclass
class Raw:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


def completion(text, finish="stop", **message):
    choice = {
        "index": 0,
        "finish_reason": finish,
        "message": {"role": "assistant", "content": text, **message},
    }
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    return Raw(200, {"id": "1", "object": "chat.completion", "choices": [choice], "usage": usage})


class Server(ThreadingHTTPServer):
    """`reply` gives the text of a chat completion, or a `Raw` response."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reply = lambda request: answer("benign")
        self.requests, self.fetched = [], []
        self.busy = self.peak = 0
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def member(self, model="openai/scripted", **settings):
        settings = {"model": model, "base_url": f"{self.url}/v1", **settings}
        return "[[committee]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items())

    def handle_error(self, request, client_address):
        """Clients hang up on purpose in the tests of timeouts and kills."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetched.append(self.path)
        self.send_error(404)

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            repeat = sum(request.body == body for request in server.requests)
            request = Request(
                self.path, {k.lower(): v for k, v in self.headers.items()}, body, repeat
            )
            server.requests.append(request)
            server.busy += 1
            server.peak = max(server.peak, server.busy)
        reply = server.reply(request)
        with server.lock:
            server.busy -= 1
        reply = reply if isinstance(reply, Raw) else completion(reply)
        content = json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **reply.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def eventually(check, seconds=120):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
