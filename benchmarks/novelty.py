"""Novelty on the usual out-of-scope test, and on alerts with whole types held out."""

import json
import random
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.common import Records, fresh, records, scratch, truth_of
from memory.scorers import SCORERS
from triage import Workspace

SEEDS = range(5)


def _measure(workspace: Workspace, usual: Records, novel: Records) -> list[float]:
    scored = workspace.novelty(usual + novel).cases
    scores, flags = np.array([c.score for c in scored]), np.array([c.novel for c in scored])
    new = np.arange(len(scored)) >= len(usual)
    return [
        roc_auc_score(new, scores),
        np.mean(scores[~new] >= np.quantile(scores[new], 0.05)),
        np.mean(scores[new] <= np.quantile(scores[~new], 0.95)),
        flags[~new].mean(),
        flags[new].mean(),
    ]


def _report(name: str, figures: list[float]) -> None:
    auroc, flagged, missed, false_alarms, caught = (100 * figure for figure in figures)
    print(
        f"{name}: AUROC {auroc:.2f}; FPR95 {flagged:.1f} with novel cases as positives, {missed:.1f} with usual ones; "
        f"at the 2% setting, {false_alarms:.1f}% false alarms and {caught:.0f}% caught",
        flush=True,
    )


def out_of_scope(data: Path) -> None:
    parts = json.loads((data / "clinc150" / "data_full.json").read_text())
    cases = {
        name: [
            {"id": f"{name}{n}", "text": text, "verdict": intent}
            for n, (text, intent) in enumerate(part)
        ]
        for name, part in parts.items()
    }
    config = f"[task]\nverdicts = {json.dumps(sorted({c['verdict'] for c in cases['train']}))}\n"
    with scratch(config) as folder:
        Workspace(folder).add(cases["train"], labels=True)
        for scorer in ("ensemble", *SCORERS):
            (folder / "triage.toml").write_text(f'{config}[memory]\nnovelty_scorer = "{scorer}"')
            with closing(Workspace(folder)) as workspace:
                _report(scorer, _measure(workspace, cases["test"], cases["oos_test"]))


def new_alert_types(data: Path) -> None:
    """A fifth of the types are held out. Of the others' cases, 70% are labelled history."""
    for name in ("ait-398", "wazuh-178", "stream-socbed-sigma"):
        cases, truth, figures = records(data / name, "cases"), truth_of(data / name), []
        for seed in SEEDS:
            rng, titles = random.Random(seed), sorted(Counter(c["title"] for c in cases))
            held = set(rng.sample(titles, len(titles) // 5))
            rest = [c for c in rng.sample(cases, len(cases)) if c["title"] not in held]
            history, later = rest[: len(rest) * 7 // 10], rest[len(rest) * 7 // 10 :]
            known = {c["title"] for c in history}
            with fresh() as workspace:
                workspace.add([c | {"verdict": truth[c["id"]]} for c in history], labels=True)
                usual, novel = (
                    [c for c in later if c["title"] in known],
                    [c for c in cases if c["title"] in held],
                )
                figures.append(_measure(workspace, usual, novel))
        _report(name, np.mean(figures, axis=0).tolist())
