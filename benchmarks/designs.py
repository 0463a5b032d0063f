"""Designs for memory's opinion side by side, and each chosen with one data set left out."""

import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from benchmarks.common import fresh, records, truth_of
from memory.features import Features, Item, Weights
from memory.opinion import VOTE_PRIOR
from memory.weights import PRIOR_NOISE, choose_weights
from triage.cases.reading import Hints, Reader
from triage.pipeline.entities import entities
lazy from benchmarks.goat import goat_scores

SETS = ("wazuh-178", "ait-398", "stream-socbed-sigma", "stream-ait-wazuh", "stream-guide")
SEEDS, MAX_CASES, LABELLED = range(5), 400, 0.2
_INCIDENT_SECONDS = 1800


@dataclass(frozen=True)
class Alerts:
    items: list[Item]
    attacks: NDArray
    edges: NDArray
    """Between alerts that share a user, host or address."""
    incidents: NDArray


class _Without(Features):
    def __init__(self, alerts: Alerts, *parts: str) -> None:
        super().__init__(alerts.items, 2)
        self._dropped = parts

    def prior(self) -> Weights:
        return {part: w for part, w in super().prior().items() if part not in self._dropped}


def _load(folder: Path) -> Alerts:
    found, truth = records(folder, "cases"), truth_of(folder)
    votes: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(lambda: [0, 0]))
    for vote in records(folder, "votes") if any(folder.glob("votes.*")) else ():
        if vote["verdict"]:
            votes[vote["id"]][vote["model"]][vote["verdict"] == "malicious"] += 1
    with fresh() as workspace:
        read = Reader(workspace.config, None, False, Hints({}, None)).read(found)
        cases = list({item.case.pattern.key: item.case for item in read}.values())
        cases = random.Random(0).sample(cases, min(len(cases), MAX_CASES))
        vectors = workspace.pipeline.retrieval.embed([case.gist for case in cases])
    items = [
        Item(c.pattern, vector, c.time.timestamp(), votes[c.id], entities=entities(c.fields, {}))
        for c, vector in zip(cases, vectors, strict=True)
    ]
    everyone, times = np.arange(len(items)), np.array([item.time for item in items])
    edges = Features(items, 2).likeness("entities", everyone, everyone)
    linked = (edges > 0) & (np.abs(times[:, None] - times) < _INCIDENT_SECONDS)
    attacks = np.array([truth[case.id] == "malicious" for case in cases])
    return Alerts(items, attacks, edges + np.eye(len(items)), connected_components(linked)[1])


def _kernel(
    alerts: Alerts, rows: NDArray, *dropped: str, fixed: bool = False, diffused: bool = False
) -> NDArray:
    features = _Without(alerts, *dropped)
    if diffused:
        # The heat kernel of the normalised graph, which also reaches neighbours' neighbours.
        scale = alerts.edges.sum(axis=1) ** -0.5
        values, vectors = np.linalg.eigh(scale[:, None] * alerts.edges * scale)
        spread = vectors * np.exp(2 * values)
        features.parts["entities"] = spread / np.linalg.norm(spread, axis=1, keepdims=True)
    prior = VOTE_PRIOR * features.vote_share @ [-1, 1]
    residual = 2 * alerts.attacks[rows] - 1 - prior[rows]
    weights, noise = features.prior(), PRIOR_NOISE
    if not fixed:
        weights, noise = choose_weights(features, rows, residual[:, None])
    kernel = features.kernel(np.arange(len(prior)), rows, weights)
    return prior + kernel @ np.linalg.solve(kernel[rows] + noise * np.eye(len(rows)), residual)


def _goat(alerts: Alerts, rows: NDArray) -> NDArray:
    features = Features(alerts.items, 2)
    parts = [*features.parts.values(), features.vote_share]
    joined = sparse.hstack([sparse.csr_array(part) for part in parts]).tocsr()
    # The same inner products, in no more columns than there are nodes.
    values, vectors = np.linalg.eigh((joined @ joined.T).toarray())
    table = vectors * np.sqrt(np.maximum(values, 0))
    return goat_scores(table, alerts.edges, rows, alerts.attacks[rows], seed=0)


DESIGNS: dict[str, Callable[[Alerts, NDArray], NDArray]] = {
    "content": lambda alerts, rows: _kernel(alerts, rows, "time", "entities"),
    "time": lambda alerts, rows: _kernel(alerts, rows, "entities"),
    "entities": lambda alerts, rows: _kernel(alerts, rows, "time"),
    "diffusion": lambda alerts, rows: _kernel(alerts, rows, "time", diffused=True),
    "GOAT": _goat,
    "time and entities (the product)": _kernel,
    "the same, with fixed weights": partial(_kernel, fixed=True),
    "the same, without kinds": lambda alerts, rows: _kernel(alerts, rows, "kind"),
    "the same, without meaning": lambda alerts, rows: _kernel(alerts, rows, "meaning"),
}


def _labelled(alerts: Alerts, seed: int, by_incident: bool) -> tuple[NDArray, NDArray]:
    """The rows to learn from, and those to test on."""
    count = len(alerts.items)
    groups = alerts.incidents if by_incident else np.arange(count)
    order = np.argsort(np.random.default_rng(seed).permutation(count)[groups], kind="stable")
    rows = order[: int(LABELLED * count)]
    return rows, np.flatnonzero(~np.isin(groups, groups[rows]))


def compare_designs(data: Path) -> None:
    sets = {name: _load(data / name) for name in SETS}
    for by_incident in (False, True):
        if by_incident:
            # A set that is mostly one incident leaves nothing to test on.
            sets = {
                n: a for n, a in sets.items() if 2 * np.bincount(a.incidents).max() < len(a.items)
            }
        errors = np.zeros((len(DESIGNS), len(sets)))
        print("whole incidents held out" if by_incident else "random labels", list(sets))
        for place, (name, design) in enumerate(DESIGNS.items()):
            for column, alerts in enumerate(sets.values()):
                splits = (_labelled(alerts, seed, by_incident) for seed in SEEDS)
                wrong = [((design(alerts, r) >= 0) != alerts.attacks)[rest] for r, rest in splits]
                errors[place, column] = 100 * np.concatenate(wrong).mean()
            print(f"  {name}: {errors[place].round(1).tolist()}, mean {errors[place].mean():.1f}")
        for column, name in enumerate(sets):
            best = int(np.delete(errors, column, axis=1).mean(axis=1).argmin())
            print(
                f"  without {name}, {list(DESIGNS)[best]} wins: {errors[best, column]:.1f} there",
                flush=True,
            )
