"""Each page, endpoint and Python call, as the workspace grows."""

import time
from pathlib import Path

import httpx
import numpy as np

from benchmarks.common import TRIAGE, free_port, running, scratch
from benchmarks.console import PRESSES, time_console
from benchmarks.large import fill, varied
from triage import Filter, Workspace


def interfaces(data: Path) -> None:
    for count in (100, 10_000, 100_000):
        with scratch() as folder:
            fill(folder, data, count)
            print(
                f"{count:,} cases, of which {Workspace(folder).totals().queue_items:,} are queued",
                flush=True,
            )
            time_calls(folder)
            time_console(folder, min(PRESSES, count // 10))
            time_endpoints(folder, data)


def time_calls(folder: Path) -> None:
    workspace, results = Workspace(folder), []
    calls = {
        "show": lambda: workspace.show("n2"),
        "queue": lambda: workspace.queue(limit=50),
        "totals": workspace.totals,
        "search": lambda: workspace.review.search(Filter("nowhere")),
        "escalations": workspace.review.escalations,
        "overview": workspace.overview,
        "rules.list": workspace.rules.list,
        "rules.test": lambda: workspace.rules.test(1),
        "label": lambda: workspace.label("n3", "malicious", learn=False),
        "learn": workspace.learn,
    }
    for name, call in calls.items():
        start = time.perf_counter()
        call()
        results.append(f"{name} {(time.perf_counter() - start) * 1000:.0f} ms")
    print(f"  Python, first calls: {'; '.join(results)}", flush=True)


def time_endpoints(folder: Path, data: Path) -> None:
    port, workspace = free_port(), Workspace(folder)
    token = workspace.tokens.create(None, ["intake", "read", "review"])[1]
    case = next(varied(data, 1, "ait-398"))[0] | {"id": "new"}
    calls = {
        "GET /health": None,
        "GET /metrics": None,
        "GET /decisions": None,
        "GET /decisions/n2": None,
        "GET /cases/n2": None,
        "GET /queue": None,
        "GET /rules": None,
        "POST /memory": case,
        "POST /cases": case,
        "POST /labels": {"id": "n2", "verdict": "TP"},
    }
    with running([TRIAGE, "--workspace", folder, "serve", "--port", port], port):
        headers = {"Authorization": f"Bearer {token}"}
        api = httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=120, trust_env=False
        )
        results = []
        for call, body in calls.items():
            times = [
                api.request(*call.split(), json=body).raise_for_status().elapsed.total_seconds()
                for _ in range(5)
            ]
            results.append(f"{call} {np.median(times) * 1000:.0f} ms (first {times[0] * 1000:.0f})")
    print(f"  HTTP: {'; '.join(results)}", flush=True)
