"""Does the bound from spot checks hold 95% of the time? Synthetic votes with a known error."""

import random
from pathlib import Path

from benchmarks.common import fresh

DAYS, CASES_A_DAY, TRIALS = 6, 150, 200


def coverage(_data: Path) -> None:
    cases = [
        {"id": f"{day}-{n}", "time": f"2026-01-{day + 1:02}", "title": f"Kind {day} {n}"}
        for day in range(DAYS)
        for n in range(CASES_A_DAY)
    ]
    votes = [{"id": case["id"], "model": "scripted", "verdict": "malicious"} for case in cases]
    for error in (0.005, 0.051, 0.15):
        held = trusted = checks = 0
        for seed in range(TRIALS):
            wrong = {
                case["id"] for case in random.Random(seed).sample(cases, round(error * len(cases)))
            }
            with fresh(f"[memory]\nseed = {seed}\nspot_check_rate = 0.2") as workspace:
                workspace.add(cases)
                workspace.run(votes=votes)
                for item in workspace.queue("spot-check"):
                    workspace.label(
                        item.ref, "benign" if item.id in wrong else "malicious", learn=False
                    )
                (trust,) = workspace.trust()
            held += trust.bound >= len(wrong) / len(cases)
            trusted += trust.trusted
            checks += trust.checks
        print(
            f"true error {error:.1%}, {checks / TRIALS:.0f} checks: the bound held in "
            f"{held / TRIALS:.1%} of {TRIALS} workspaces; trusted in {trusted / TRIALS:.1%}"
        )
