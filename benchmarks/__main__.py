"""python -m benchmarks DATA [NAME...]"""

import subprocess
import sys
from pathlib import Path

from benchmarks import (
    agents,
    delivery,
    designs,
    drift,
    interfaces,
    live,
    local_model,
    look_alikes,
    novelty,
    proposals,
    quality,
    reading,
    runner,
    scale,
    service,
    trust,
)

BENCHMARKS = {
    "budget": quality.budget,
    "worked": quality.worked_queue,
    "queue": quality.queue_length,
    "coin": quality.coin_tosses,
    "outside": quality.budget_from_outside,
    "half": quality.half_labelled,
    "growth": quality.growing_labels,
    "designs": designs.compare_designs,
    "stream": quality.streams,
    "look-alikes": look_alikes.one_field_changed,
    "bound": trust.every_look,
    "cold": trust.from_cold,
    "history": trust.from_history,
    "onboarding": trust.onboarding_time,
    "embedded": live.embedded_rounds,
    "local-samples": local_model.sample_alerts,
    "local-real": local_model.real_alerts,
    "local-injection": local_model.injections,
    "stopping": runner.early_stopping,
    "replay": scale.replay_speed,
    "recall": scale.recall_speed,
    "commands": scale.command_times,
    "million": scale.a_million_cases,
    "crowd": scale.one_busy_host,
    "peers": runner.against_peers,
    "eval-memory": runner.eval_memory,
    "tau": agents.tau_airline,
    "causes": agents.planted_causes,
    "function": agents.function_overhead,
    "steps-memory": agents.memory_with_steps,
    "committees": agents.committee_choice,
    "rules": scale.rule_selection,
    "planted": proposals.planted_policies,
    "tree": proposals.beside_a_tree,
    "proposing": proposals.proposing_time,
    "vendors": reading.vendor_files,
    "clinc": novelty.out_of_scope,
    "unseen-intents": novelty.unseen_intents,
    "new-types": novelty.new_alert_types,
    "drift": drift.alarms,
    "ingest": reading.ingest,
    "interfaces": interfaces.interfaces,
    "intake": service.intake,
    "delay": delivery.escalation_delay,
    "events": delivery.events_per_alert,
    "scaling": service.scaling,
    "costs": service.costs,
    "crashes": service.crashes,
}

if len(sys.argv) < 2 or not set(sys.argv[2:]) <= BENCHMARKS.keys():
    sys.exit(f"Usage: {__doc__}\nNames: {' '.join(BENCHMARKS)}")
if len(names := sys.argv[2:] or list(BENCHMARKS)) == 1:
    print(f"\n# {names[0]}", flush=True)
    BENCHMARKS[names[0]](Path(sys.argv[1]).resolve())
else:
    # A process each: a child's peak memory counts its parent's.
    for name in names:
        subprocess.run([sys.executable, "-m", "benchmarks", sys.argv[1], name], check=True)
