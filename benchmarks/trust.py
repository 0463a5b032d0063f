"""How soon trust is earned, from a history and from cold, and whether it is ever earned wrongly."""

import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.common import fresh, records, scratch, triage, truth_of
from triage.domain.track_record import TrackRecord
from triage.simulation.onboarding import onboard

STREAMS = ("stream-ait-wazuh", "stream-guide")
RUNS, CHECKS, CASES_A_DAY = 1000, 3000, 150


def from_history(data: Path) -> None:
    """The later 40% arrive a day at a time. Nobody labels any."""
    for name in STREAMS:
        cases, truth = records(data / name, "cases"), truth_of(data / name)
        cut = int(0.6 * len(cases))
        with fresh() as workspace:
            rows = [{"id": case["id"], "verdict": truth[case["id"]]} for case in cases[:cut]]
            done = onboard(workspace, cases[:cut], truth=rows)
            print(
                name,
                *(
                    f"{t.source} {t.verdict}: {t.errors} of {t.checks}, {t.outlook}"
                    for t in done.trust
                ),
                sep="\n  ",
            )
            later = []
            for day in sorted({case["time"][:10] for case in cases[cut:]}):
                workspace.add([case for case in cases[cut:] if case["time"][:10] == day])
                workspace.recall()
                workspace.learn()
                later += workspace.decisions(after=cut + len(later))
        decided = [d for d in later if d.decided_by]
        settled = [d for d in decided if d.status == "settled"]
        closed = [d for d in settled if d.verdict == "benign"]
        missed = sum(truth[d.id] != "benign" for d in closed)
        print(
            f"  {len(decided):,} of {len(later):,} later cases decided, {len(settled) / max(len(decided), 1):.1%} of them settled; {missed} attacks among {len(closed):,} settled dismissals",
            flush=True,
        )


def onboarding_time(data: Path) -> None:
    folder = data / STREAMS[0]
    for command in (["onboard"], ["simulate", "--stream"]):
        with scratch() as workspace:
            run = triage(
                workspace,
                *command,
                folder / "cases.jsonl.gz",
                "--truth",
                folder / "truth.csv",
                "--json",
            )
        print(
            f"{command[0]}: {run.seconds:.1f} s, {json.loads(run.output)['missed']} missed",
            flush=True,
        )


def from_cold(_data: Path) -> None:
    """A scripted committee that is never wrong. The day's cases come in one batch, or in ten."""
    for batches, attacks in ((1, 0.1), (10, 0.1), (1, 0.4)):
        rng, start = random.Random(0), datetime(2026, 1, 1, tzinfo=UTC)
        with fresh() as workspace:
            truth: dict[str, str] = {}
            for _ in range(40 * batches):
                numbers = range(len(truth), len(truth) + CASES_A_DAY // batches)
                cases = [
                    {
                        "id": f"n{n}",
                        "title": f"Kind {n}",
                        "time": (start + timedelta(days=n / CASES_A_DAY)).isoformat(),
                    }
                    for n in numbers
                ]
                truth |= {
                    c["id"]: "malicious" if rng.random() < attacks else "benign" for c in cases
                }
                workspace.add(cases)
                workspace.run(
                    votes=[{"id": c["id"], "model": "m", "verdict": truth[c["id"]]} for c in cases]
                )
                if checks := workspace.queue("spot-check"):
                    workspace.feedback.import_file(
                        [{"id": i.id, "verdict": truth[i.id]} for i in checks]
                    )
                if any(t.trusted and t.verdict == "benign" for t in workspace.trust()):
                    break
            print(
                f"{batches} batches a day, {attacks:.0%} attacks: dismissals settle on day {-(-len(truth) // CASES_A_DAY)}",
                flush=True,
            )


def every_look(_data: Path) -> None:
    """The bound is looked at after each check. Weights are equal, or vary as days' volumes do."""
    for limit in (0.01, 0.05):
        for weights in ([7], [2, 7, 30]):
            ever = 0
            for seed in range(RUNS):
                rng, record, weight = random.Random(seed), TrackRecord(limit), 1
                for check in range(CHECKS):
                    weight = weight if check % 20 else rng.choice(weights)
                    record.add(rng.random() < 1.02 * limit, weight)
                    if record.is_under_limit:
                        ever += 1
                        break
            print(
                f"limit {limit:.0%}, true error {1.02 * limit:.2%}, weights {weights}: ever trusted in {ever / RUNS:.1%} of {RUNS:,} runs of {CHECKS:,} checks",
                flush=True,
            )
