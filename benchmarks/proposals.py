"""Rules from labels: planted policies, later cases beside a decision tree, and time."""

import random
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.tree import DecisionTreeClassifier

from benchmarks.common import fresh, records, truth_of
from benchmarks.large import OTHER, varied
from memory.conditions import parse, quoted
from memory.noise import is_noise
from triage.cases.reading import Reader
from triage.domain.case import Case
from triage.domain.config import Config
from triage.domain.rule import facts_of
from triage.rules.proposing import Proposal

SEEDS, POLICIES, LABELS, NOISE = 10, 5, 200, 0.05


def _cases(folder: Path) -> list[Case]:
    return [item.case for item in Reader(Config()).read_all(records(folder, "cases"))]


def _proposed(folder: Path, labels: dict[str, str]) -> list[Proposal]:
    with fresh() as workspace:
        workspace.add([case for case in records(folder, "cases") if case["id"] in labels])
        workspace.feedback.import_file([{"id": i, "verdict": v} for i, v in labels.items()])
        return workspace.rules.propose()


def _matcher(cases: list[Case]) -> Callable[[str, str], set[str]]:
    facts = {case.id: facts_of(case) for case in cases}

    def matching(when: str, verdict: str) -> set[str]:
        test = parse(when, verdict == "benign" or None)
        return {case_id for case_id, known in facts.items() if test(known)}

    return matching


def _fields(case: Case) -> dict[str, str]:
    """Those with one short value, other than times and serial numbers."""
    times = Counter(path for path, _ in case.fields)
    found = {p: v for p, v in case.fields if times[p] == 1 and len(v) <= 48 and not is_noise(p, v)}
    return found | {"title": case.title}


def _plant(cases: list[Case], rng: random.Random) -> list[tuple[set[str], str]]:
    """Policies that each hold 6% to 20% of the cases, barely overlap, and need all their tests."""
    matching, planted, taken = _matcher(cases), [], set()
    for _ in range(20_000):
        fields = [
            f"{quoted(p)} = {quoted(v)}"
            for p, v in _fields(rng.choice(cases)).items()
            if quoted(v) and not p.lower().endswith("id")
        ]
        tests = rng.sample(fields, min(len(planted) % 3 + 1, len(fields)))
        held = matching(" and ".join(tests), "benign")
        if 0.06 <= len(held) / len(cases) <= 0.2 and not held & taken:
            planted.append((held, rng.choice(list(OTHER))))
            taken |= held
        if len(planted) == POLICIES:
            break
    return planted


def planted_policies(data: Path) -> None:
    """The other cases are labelled by coin toss, or all with the verdict that no policy has."""
    for name in ("ait-398", "stream-guide"):
        for rest in ("coin", *OTHER):
            everyone, recovered = _cases(data / name), []
            for seed in range(SEEDS):
                rng = random.Random(seed)
                cases = rng.sample(everyone, 398)
                planted, matching = _plant(cases, rng), _matcher(cases)
                planted = [(held, OTHER.get(rest, verdict)) for held, verdict in planted]
                meant = {c.id: rest if rest in OTHER else rng.choice(list(OTHER)) for c in cases}
                meant |= {case_id: verdict for held, verdict in planted for case_id in held}
                labels = {
                    c.id: OTHER[meant[c.id]] if rng.random() < NOISE else meant[c.id]
                    for c in rng.sample(cases, LABELS)
                }
                found = [
                    (matching(p.when, p.verdict), p.verdict) for p in _proposed(data / name, labels)
                ]
                same = [
                    any(v == verdict and len(m & held) >= 0.8 * len(m | held) for m, v in found)
                    for held, verdict in planted
                ]
                within = [
                    any(v == verdict and len(m & held) >= 0.8 * len(held) for m, v in found)
                    for held, verdict in planted
                ]
                recovered.append(f"{sum(same)}/{sum(within)}/{len(planted)}")
            print(
                f"{name}, the rest {rest}: found / covered / planted, by seed: {' '.join(recovered)}",
                flush=True,
            )


def beside_a_tree(data: Path) -> None:
    for name in ("wazuh-178", "ait-398", "stream-guide"):
        cases, truth = _cases(data / name), truth_of(data / name)
        earlier, later = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        matching, said = _matcher(later), {}
        for proposal in reversed(_proposed(data / name, {c.id: truth[c.id] for c in earlier})):
            said |= dict.fromkeys(matching(proposal.when, proposal.verdict), proposal.verdict)
        table = DictVectorizer(sparse=False).fit(map(_fields, earlier))
        known, labels = (
            table.transform(map(_fields, earlier)),
            np.array([truth[c.id] for c in earlier]),
        )
        tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(known, labels)
        rows = table.transform(map(_fields, later))
        pure = tree.tree_.impurity[tree.apply(rows)] == 0
        by_tree = {
            c.id: v for c, v, sure in zip(later, tree.predict(rows), pure, strict=True) if sure
        }
        for method, found in (("proposals", said), ("tree", by_tree)):
            wrong = [verdict for case_id, verdict in found.items() if verdict != truth[case_id]]
            print(
                f"{name}, {method}: {len(found)} of {len(later)} covered, {wrong.count('benign')} missed, {wrong.count('malicious')} false alarms",
                flush=True,
            )


def proposing_time(data: Path) -> None:
    with fresh() as workspace:
        cases = list(varied(data, 12_000))
        workspace.add([case for case, _ in cases])
        workspace.feedback.import_file([{"id": c["id"], "verdict": v} for c, v in cases[:10_000]])
        start = time.perf_counter()
        found = workspace.rules.propose()
        print(f"10,000 labels: {len(found)} proposals in {time.perf_counter() - start:.1f} s")
