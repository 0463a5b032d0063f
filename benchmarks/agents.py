"""Evaluating agents: a real one's log, planted causes, a function's overhead, and memory."""

import json
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.common import fresh, records, scratch, timed, triage, write_lines
from tests.helpers.planted import PLANTED, planted_votes

SEEDS = 100
_LIVE = """
import random, sys
from triage import Workspace

def agent(question):
    status = "timeout" if random.random() < 0.1 else "ok"
    steps = [
        {"tool": tool, "arguments": {"id": question["case"]["id"]}, "result": {"status": "ok", "text": "word " * 40}}
        for tool in ("asset", "history", "logs", "reputation")
    ]
    steps[-1]["result"]["status"] = status
    return {"verdict": "malicious" if status == "ok" else "benign", "rationale": "So.", "steps": steps}

print(Workspace(sys.argv[1]).evaluate(sys.argv[2], agent=agent, runs=5).summary["causes"][0]["tool"])
"""


def tau_airline(data: Path) -> None:
    fields = ("id=task_id", "run=trial", "verdict=reward", "steps=traj")
    options = [part for field in fields for part in ("--field", field)]
    with scratch() as folder:
        done = triage(
            folder, "eval", "--log", data / "tau-airline", *options, "--pass", 1, "--json"
        )
    summary = json.loads(done.output)
    print(
        f"pass^k {[round(p, 3) for p in summary['pass_k']]}; {summary['flipping_cases']} of {summary['cases']} flip; {done.seconds:.1f} s"
    )
    for cause in summary["causes"]:
        print(
            f"{cause['headline']}: {cause['flips']} flips, {cause['by_chance']} by chance, p = {cause['p_value']}"
        )


def planted_causes(_data: Path) -> None:
    cases = [{"id": f"c{n}", "title": f"Detection {n}"} for n in range(40)]
    with fresh() as workspace:
        for runs, slips in ((3, 0.0), (5, 0.05)):
            for cause in (*PLANTED, "none"):
                hits = 0
                for seed in range(SEEDS):
                    votes = planted_votes(cause, seed, len(cases), runs, slips)
                    found = workspace.evaluate(cases, votes=votes).summary["causes"]
                    first = (found[0]["sort"], found[0]["tool"]) if found else None
                    hits += first is not None and first == PLANTED.get(cause, first)
                what = "comes first" if cause in PLANTED else "a cause is claimed"
                print(f"{runs} runs, {slips:.0%} slips, {cause}: {what} in {hits} of {SEEDS} seeds")


def function_overhead(data: Path) -> None:
    """The whole of `evaluate`: reading and masking the cases, storing the votes, and the figures."""

    def plain(_question: object) -> str:
        return "benign"

    async def awaited(_question: object) -> str:
        return "benign"

    def with_steps(question: dict[str, Any]) -> dict[str, Any]:
        steps = [
            {"tool": tool, "arguments": {"id": question["case"]["id"]}, "result": "ok"}
            for tool in ("asset", "logs", "reputation")
        ]
        return {"verdict": "benign", "rationale": "All is well.", "steps": steps}

    short = [{"id": f"c{n}", "title": f"Detection {n}", "host": f"web-{n}"} for n in range(2000)]
    for name, cases in (("short cases", short), ("ait-398", records(data / "ait-398", "cases"))):
        for agent in (plain, awaited, with_steps):
            costs = []
            for _ in range(3):
                with fresh() as workspace:
                    start = time.process_time()
                    votes = workspace.evaluate(cases, agent=agent).summary["votes"]
                    costs.append((time.process_time() - start) / votes * 1000)
            print(f"{name}, {agent.__name__}: {median(costs):.2f} ms of CPU a vote")


def memory_with_steps(_data: Path) -> None:
    for votes in (10_000, 100_000):
        cases = [{"id": f"c{n}", "title": f"Detection {n}"} for n in range(votes // 5)]
        with scratch() as folder:
            file = write_lines(folder / "cases.jsonl", cases)
            live = timed([sys.executable, "-c", _LIVE, folder, file])
            rows = (
                row | {"id": f"{batch}-{row['id']}"}
                for batch in range(votes // 200)
                for row in planted_votes("unsteady tool", batch, runs=5)
            )
            logged = triage(folder, "eval", "--log", write_lines(folder / "log.jsonl", rows))
        print(
            f"{votes:,} votes: a function {live.megabytes:.0f} MB, {live.seconds:.0f} s; a log {logged.megabytes:.0f} MB, {logged.seconds:.0f} s"
        )


def committee_choice(data: Path) -> None:
    for name in ("wazuh-178", "ait-398"):
        given = {part: records(data / name, part) for part in ("cases", "votes", "truth")}
        with fresh() as workspace:
            found = workspace.evaluate(**given).summary["committee"]
        for which in ("whole", "best_alone", "recommended", "held_out"):
            print(f"{name}, {which}: {found[which]}")
