"""Errors for analyst effort, on recorded votes and on streams, with the default settings."""

import json
import random
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from benchmarks.common import Records, fresh, records, scratch, triage, truth_of, write_lines
from memory.features import PRIOR
from triage.simulation import simulate

BUDGETS = {"wazuh-178": 36, "ait-398": 40}
STREAMS = ("stream-ait-wazuh", "stream-socbed-sigma", "stream-guide")
SEEDS = range(10)
_SHARES = (0.05, 0.1, 0.2, 0.35, 0.5)


def _shuffled_times(cases: Records, seed: int) -> Records:
    times = random.Random(seed).sample([case["time"] for case in cases], len(cases))
    return [case | {"time": time} for case, time in zip(cases, times, strict=True)]


def budget(data: Path) -> None:
    for name, labels in BUDGETS.items():
        cases, truth, votes = (records(data / name, part) for part in ("cases", "truth", "votes"))
        shuffled = [_shuffled_times(cases, seed) for seed in SEEDS[:5]]
        trials = {
            "as given": [cases],
            "times shuffled": shuffled,
            "times shuffled, without entities": shuffled,
        }
        for trial, sets in trials.items():
            ablated = {"entities": 1e-9} if "without" in trial else {}
            with fresh() as workspace, patch.dict(PRIOR, ablated):
                runs = [simulate(workspace, s, truth, votes=votes, budget=labels) for s in sets]
            queues = [(run.details["queue_before"], run.details["queue_after"]) for run in runs]
            print(
                f"{name}, {trial}: {fmean(run.errors for run in runs):.1f} errors "
                f"({fmean(run.missed for run in runs):.1f} missed), worst {max(run.errors for run in runs)}; "
                f"queue shorter by more than the labels in {sum(b < a - labels for a, b in queues)} "
                f"of {len(runs)}: {queues}"
            )


def worked_queue(data: Path) -> None:
    for name in ("socrates", *BUDGETS):
        cases, truth, votes = (records(data / name, part) for part in ("cases", "truth", "votes"))
        orders = [cases, random.Random(0).sample(cases, len(cases))]
        for number, order in enumerate(orders):
            with fresh() as workspace:
                run = simulate(workspace, order, truth, votes=votes, worked_queue=True)
            found = run.details
            print(
                f"{name}, {f'order {number}' if number else 'as given'}: {run.reviewed} labels; attacks dismissed "
                f"{found['dismissed_at_start']} at the start, {found['dismissed_at_worst']} at worst, {run.missed} at the end; "
                f"{found['false_alarms']} false alarms"
            )


def queue_length(data: Path) -> None:
    """More labels should not make it longer."""
    cases, truth, votes = (records(data / "socrates", part) for part in ("cases", "truth", "votes"))
    for labels in (20, 40, 60, 80, 100):
        with fresh() as workspace:
            run = simulate(workspace, cases, truth, votes=votes, budget=labels)
        print(f"{labels} labels: {run.details['queue_after']} items wait, {run.errors} errors")


def coin_tosses(data: Path) -> None:
    """Labels that mean nothing should teach memory to dismiss nothing."""
    cases, shares = records(data / "stream-ait-wazuh", "cases")[:2000], []
    for seed in SEEDS[:5]:
        rng = random.Random(seed)
        truth = [{"id": c["id"], "verdict": rng.choice(["benign", "malicious"])} for c in cases]
        with fresh() as workspace:
            run = simulate(workspace, cases, truth)
        shares.append((run.missed / len(cases), 1 - run.reviewed / len(cases)))
    missed, decided = zip(*shares, strict=True)
    print(
        f"attacks dismissed are {fmean(missed):.2%} of cases, at worst {max(missed):.2%}; {fmean(decided):.0%} decided"
    )


def budget_from_outside(data: Path) -> None:
    for name, labels in BUDGETS.items():
        truth = truth_of(data / name)
        with scratch() as folder:
            triage(
                folder, "run", data / name / "cases.jsonl", "--votes", data / name / "votes.jsonl"
            )
            before = len(json.loads(triage(folder, "queue", "--json").output))
            for _ in range(labels // 4):
                head = json.loads(triage(folder, "queue", "--limit", 4, "--json").output)
                rows = [{"id": item["id"], "verdict": truth[item["id"]]} for item in head]
                triage(folder, "feedback", "import", write_lines(folder / "labels.jsonl", rows))
            after = len(json.loads(triage(folder, "queue", "--json").output))
            decisions = map(json.loads, triage(folder, "export").output.splitlines())
        wrong = [truth[d["id"]] for d in decisions if d["verdict"] != truth[d["id"]]]
        print(
            f"{name}: {len(wrong)} errors ({wrong.count('malicious')} missed); queue {before} to {after}"
        )


def half_labelled(data: Path) -> None:
    for name in BUDGETS:
        cases, votes = records(data / name, "cases"), records(data / name, "votes")
        truth = truth_of(data / name)
        ids = list(truth)
        split = {i for i in ids if len({vote["verdict"] for vote in votes if vote["id"] == i}) > 1}
        trials = {
            "1st, 3rd... labelled": [ids[::2]],
            "2nd, 4th... labelled": [ids[1::2]],
            "random halves": [random.Random(seed).sample(ids, len(ids) // 2) for seed in SEEDS],
        }
        for trial, halves in trials.items():
            waiting = left = right = 0
            for half in halves:
                with fresh() as workspace:
                    workspace.add(cases)
                    workspace.run(votes=votes)
                    workspace.feedback.import_file([{"id": i, "verdict": truth[i]} for i in half])
                    others = [d for d in workspace.decisions() if d.id in split - set(half)]
                gone = [d for d in others if d.lane != "disagreement"]
                waiting, left = waiting + len(others), left + len(gone)
                right += sum(d.verdict == truth[d.id] for d in gone)
            print(
                f"{name}, {trial}: {left} of {waiting} leave ({left / waiting:.1%}), {right / left:.1%} right"
            )


def growing_labels(data: Path) -> None:
    """Labels come at random from one half of the cases. The other half's splits are counted."""
    for name in (*BUDGETS, "socrates"):
        cases, votes = records(data / name, "cases"), records(data / name, "votes")
        truth, said = truth_of(data / name), defaultdict(set)
        for vote in votes:
            said[vote["id"]] |= {vote["verdict"]} - {None}
        outcomes: dict[float, list[tuple[bool, bool]]] = {share: [] for share in _SHARES}
        for seed in SEEDS[:5]:
            ids = random.Random(seed).sample(list(truth), len(truth))
            watched = {i for i in ids[len(ids) // 2 :] if len(said[i]) > 1}
            with fresh() as workspace:
                workspace.add(cases)
                workspace.run(votes=votes)
                for start, share in pairwise((0, *_SHARES)):
                    new = ids[int(start * len(ids)) : int(share * len(ids))]
                    workspace.feedback.import_file([{"id": i, "verdict": truth[i]} for i in new])
                    workspace.learn()
                    outcomes[share] += [
                        (d.lane != "disagreement", d.verdict == truth[d.id])
                        for d in workspace.decisions()
                        if d.id in watched
                    ]
        for share, found in outcomes.items():
            right = [is_right for left, is_right in found if left]
            print(
                f"{name}, {share:.0%} labelled: {len(right) / len(found):.0%} leave, {fmean(right or [0]):.0%} right",
                flush=True,
            )


def streams(data: Path) -> None:
    """The seed changes only which cases are drawn as spot checks. 0 is the default."""
    for name in STREAMS:
        cases, truth = records(data / name, "cases"), records(data / name, "truth")
        for seed in SEEDS[:5]:
            with fresh(f"[memory]\nseed = {seed}") as workspace:
                run = simulate(workspace, cases, truth)
            print(
                f"{name}, seed {seed}: {1 - run.reviewed / run.cases:.1%} without an analyst, "
                f"{run.errors} errors ({run.missed} missed), {run.details}"
            )
