"""python -m benchmarks DATA [NAME...]"""

import sys
from pathlib import Path

from benchmarks import bound, live, quality, runner, scale

BENCHMARKS = {
    "budget": quality.budget,
    "outside": quality.budget_from_outside,
    "half": quality.half_labelled,
    "stream": quality.streams,
    "bound": bound.coverage,
    "embedded": live.embedded_rounds,
    "stopping": runner.early_stopping,
    "replay": scale.replay_speed,
    "recall": scale.recall_speed,
    "commands": scale.command_times,
    "peers": runner.against_peers,
    "eval-memory": runner.eval_memory,
}

if len(sys.argv) < 2 or not set(sys.argv[2:]) <= BENCHMARKS.keys():
    sys.exit(f"Usage: {__doc__}\nNames: {' '.join(BENCHMARKS)}")
for name in sys.argv[2:] or BENCHMARKS:
    print(f"\n# {name}", flush=True)
    BENCHMARKS[name](Path(sys.argv[1]).resolve())
