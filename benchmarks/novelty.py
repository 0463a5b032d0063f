"""Novelty on the usual out-of-scope test, and on alerts with whole types held out."""

import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from benchmarks.common import Records, fresh, records, truth_of
from memory.scorers import Known, Points, centroid, classifier, mahalanobis, neighbours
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


def _queries(data: Path) -> dict[str, Records]:
    parts = json.loads((data / "clinc150" / "data_full.json").read_text())
    return {
        name: [
            {"id": f"{name}{n}", "text": text, "verdict": intent}
            for n, (text, intent) in enumerate(part)
        ]
        for name, part in parts.items()
    }


def _compare(history: Records, usual: Records, novel: Records) -> None:
    intents = sorted({case["verdict"] for case in history})
    with fresh(f"[task]\nverdicts = {json.dumps(intents)}\n") as workspace:
        workspace.add(history, labels=True)
        _report("Grayzone", _measure(workspace, usual, novel))
        known, asked = (
            Points(
                workspace.pipeline.retrieval.embed([c["text"] for c in part]),
                [frozenset()] * len(part),
            )
            for part in (history, usual + novel)
        )
    classes = np.array([intents.index(case["verdict"]) for case in history])
    labelled = Known(known, classes)
    _, five_nearest, _ = neighbours(labelled)(asked).T
    others = [scorer(labelled)(asked) for scorer in (classifier, centroid, mahalanobis)]
    scores = np.column_stack([five_nearest, *others])
    auroc = roc_auc_score(
        np.arange(len(scores)) >= len(usual), rankdata(scores, axis=0).mean(axis=1)
    )
    print(f"A rank ensemble on the same vectors: AUROC {100 * auroc:.2f}", flush=True)


def out_of_scope(data: Path) -> None:
    cases = _queries(data)
    _compare(cases["train"], cases["test"], cases["oos_test"])


def unseen_intents(data: Path) -> None:
    cases = _queries(data)
    intents = sorted({case["verdict"] for case in cases["train"]})
    unseen = set(random.Random(0).sample(intents, len(intents) // 4))
    history, usual = (
        [c for c in cases[part] if c["verdict"] not in unseen] for part in ("train", "test")
    )
    _compare(history, usual, [case for case in cases["test"] if case["verdict"] in unseen])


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
