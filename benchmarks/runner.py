"""The runner: calls saved by stopping early, overhead beside peers, and memory."""

import json
import random
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from urllib.request import urlopen

from benchmarks.common import (
    Records,
    Timed,
    fresh,
    records,
    scratch,
    timed,
    triage,
    truth_of,
    write_lines,
)

RUNS, CONCURRENCY, REPEATS = 6, 64, 3
INSTRUCTIONS = "Is this alert benign or malicious? Reply with JSON: rationale and verdict."
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.solver import generate

@task
def alerts():
    return Task(dataset=json_dataset("samples.jsonl"), solver=generate())
"""


@contextmanager
def serving(*arguments: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "benchmarks.server", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip() if process.stdout else ""
        finally:
            process.kill()


def early_stopping(data: Path) -> None:
    folder = data / "ait-398"
    cases, votes, truth = records(folder, "cases"), records(folder, "votes"), truth_of(folder)
    tallies = {i: Counter(vote["verdict"] for vote in votes if vote["id"] == i) for i in truth}
    split = {i for i, tally in tallies.items() if len(tally) > 1}
    in_full = sum(
        truth[i] == "malicious" and set(tally) == {"benign"} for i, tally in tallies.items()
    )
    for order in ("as given", *range(4)):
        ordered = cases if order == "as given" else random.Random(order).sample(cases, len(cases))
        with serving(folder / "votes.jsonl") as url:
            models = sorted({vote["model"] for vote in votes})
            with fresh(
                "".join(f'[[committee]]\nurl = "{url}/replay/{m}"\n' for m in models)
            ) as workspace:
                workspace.add(ordered)
                calls = workspace.run().work.calls
                decisions = list(workspace.decisions())
        found = sum(d.id in split and d.lane == "disagreement" for d in decisions)
        dismissed = sum(
            truth[d.id] == "malicious" and d.verdict == "benign" and d.lane != "disagreement"
            for d in decisions
        )
        print(
            f"order {order}: {calls / len(votes):.0%} of the calls find {found} of {len(split)} splits "
            f"({found / len(split):.0%}); attacks dismissed: {dismissed}, against {in_full} with all votes"
        )


def _grayzone(folder: Path, url: str, cases: Records) -> Timed:
    member = f'model = "openai/gpt-4o-mini"\nbase_url = "{url}/v1"\nruns = {RUNS}\nconcurrency = {CONCURRENCY}'
    (folder / "triage.toml").write_text(f"max_calls_per_day = 1000000\n[[committee]]\n{member}")
    result = triage(folder, "eval", write_lines(folder / "cases.jsonl", cases), "--json")
    summary = json.loads(result.output)
    assert (summary["votes"], summary["failed_votes"]) == (RUNS * len(cases), 0)
    return result


def _promptfoo(folder: Path, url: str, cases: Records) -> Timed:
    provider = {
        "id": "openai:chat:gpt-4o-mini",
        "config": {"apiBaseUrl": f"{url}/v1", "apiKey": "none"},
    }
    tests = [{"vars": {"alert": f"Alert: {json.dumps(case)}"}} for case in cases]
    config = {"prompts": [INSTRUCTIONS + " {{alert}}"], "providers": [provider], "tests": tests}
    (folder / "config.json").write_text(json.dumps(config))
    options = ["--repeat", RUNS, "-j", CONCURRENCY, "--no-cache", "--no-table", "--no-progress-bar"]
    quiet = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    return timed(
        ["promptfoo", "eval", "-c", "config.json", *options],
        folder,
        PROMPTFOO_CONFIG_DIR=str(folder / "state"),
        **{f"PROMPTFOO_DISABLE_{name}": "1" for name in quiet},
    )


def _inspect(folder: Path, url: str, cases: Records) -> Timed:
    write_lines(
        folder / "samples.jsonl", ({"input": f"{INSTRUCTIONS} {json.dumps(c)}"} for c in cases)
    )
    (folder / "task.py").write_text(INSPECT_TASK)
    options = [
        "--epochs",
        RUNS,
        "--max-connections",
        CONCURRENCY,
        "--display",
        "none",
        "--no-score",
    ]
    command = ["inspect", "eval", "task.py", "--model", "openai-api/local/gpt-4o-mini", *options]
    return timed(command, folder, LOCAL_BASE_URL=f"{url}/v1", LOCAL_API_KEY="none")


def against_peers(data: Path) -> None:
    cases = records(data / "ait-398", "cases")
    tools: dict[str, Callable[[Path, str, Records], Timed]] = {"grayzone": _grayzone}
    for name, peer in (("promptfoo", _promptfoo), ("inspect", _inspect)):
        if shutil.which(name):
            tools[name] = peer
        else:
            print(f"{name} is not on PATH, so is left out")
    results: dict[str, list[Timed]] = {name: [] for name in tools}
    for _ in range(REPEATS):
        for name, tool in tools.items():
            with serving() as url, scratch() as folder:
                results[name].append(tool(folder, url, cases))
                assert json.load(urlopen(f"{url}/count")) == RUNS * len(cases)
    ours = median(run.seconds for run in results["grayzone"])
    for name, runs in results.items():
        seconds = median(run.seconds for run in runs)
        print(f"{name}: {seconds:.2f} s ({seconds / ours:.1f}x), {runs[0].megabytes:.0f} MB")


def eval_memory(data: Path) -> None:
    cases = records(data / "ait-398", "cases")
    for votes in (10_000, 100_000):
        many = [cases[n % len(cases)] | {"id": f"n{n}"} for n in range(votes // RUNS + 1)]
        with serving() as url, scratch() as folder:
            result = _grayzone(folder, url, many)
        print(f"{votes:,} votes: {result.seconds:.1f} s, {result.megabytes:.0f} MB")
