"""False alarms and power of `triage drift`, on real cases dealt out over five weeks."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.common import Records, fresh, records, truth_of

A_DAY, DAYS, RECENT_DAYS = 30, 35, 7
TRIALS = {"none": 60, "inputs": 20, "verdict_mix": 20, "labelling": 20}
NEW_SHARE, MORE_ATTACKS, RELABELLED_SHARE = 0.2, 0.25, 0.15
OTHER = {"benign": "malicious", "malicious": "benign"}


def _types(cases: Records, rng: random.Random, share: float) -> set[str]:
    """Random alert types among the ten commonest, until they hold this share of the cases."""
    common, chosen = Counter(case["title"] for case in cases).most_common(10), {}
    for title, count in rng.sample(common, len(common)):
        if sum(chosen.values()) < share * len(cases):
            chosen[title] = count
    return set(chosen)


def _weeks(cases: Records, change: str, seed: int) -> Records:
    """One alert in thirty repeats, up to 200 times within the hour."""
    rng, dealt = random.Random(seed), []
    types = _types(cases, rng, RELABELLED_SHARE if change == "labelling" else 0.01)
    new, old = ([c for c in cases if (c["title"] in types) == side] for side in (True, False))
    attacks = [case for case in cases if case["verdict"] == "malicious"]
    for _ in range(A_DAY * DAYS):
        day = rng.uniform(0, DAYS)
        changed = change if day >= DAYS - RECENT_DAYS else "none"
        case = rng.choice(old if change == "inputs" else cases)
        if changed == "inputs" and rng.random() < NEW_SHARE:
            case = rng.choice(new)
        elif changed == "verdict_mix" and rng.random() < MORE_ATTACKS / (
            1 - len(attacks) / len(cases)
        ):
            case = rng.choice(attacks)
        elif changed == "labelling" and case["title"] in types:
            case = case | {"verdict": OTHER[case["verdict"]]}
        for _ in range(int(200 ** rng.random()) if rng.random() < 1 / 30 else 1):
            time = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day, hours=rng.random())
            dealt.append(case | {"id": str(len(dealt)), "time": time.isoformat()})
    return dealt


def alarms(data: Path) -> None:
    for name in ("ait-398", "wazuh-178"):
        truth = truth_of(data / name)
        cases = [case | {"verdict": truth[case["id"]]} for case in records(data / name, "cases")]
        for change, trials in TRIALS.items():
            found: Counter[str] = Counter()
            for seed in range(trials):
                with fresh() as workspace:
                    workspace.add(_weeks(cases, change, seed), labels=True)
                    drift = workspace.drift()
                found.update(test for test in list(TRIALS)[1:] if getattr(drift, test).changed)
                found["any"] += drift.alarm
            print(f"{name}, change in {change}, {trials} trials: alarms {dict(found)}", flush=True)
