"""The cases on which votes differ: the causes across all of them, and the first few in full."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from triage.committee.parting import Parting, flipping_runs, partings
from triage.domain.steps import Trace
from triage.evaluation.causes import MAX_FLIPS, Flip, bearing, find_causes
from triage.evaluation.metrics import Figures, case_flags
from triage.evaluation.sheet import Said, Sheet
from triage.evaluation.statistics import entropy

MAX_CASES, EXAMPLES = 200, 8


@dataclass(frozen=True)
class Disagreement:
    row: int
    flips: list[str]
    """The members that disagree with themselves."""
    sides: dict[str, list[Said]]
    """The votes for each verdict, and under "" those that failed."""
    partings: list[Parting]


def explain_flips(sheet: Sheet, ids: list[str]) -> Figures:
    rows = np.flatnonzero(case_flags(sheet, None)["flip"] == 1) if sheet.has_steps else np.array([])
    if len(rows) > MAX_FLIPS:
        rows = np.sort(np.random.default_rng(0).choice(rows, MAX_FLIPS, replace=False))
    return find_causes(
        [
            Flip.of(ids[row], runs)
            for row in rows.tolist()
            for runs in flipping_runs(sheet.said(row), sheet.verdicts)
        ]
    )


def split_rows(sheet: Sheet, ids: list[str], summary: Figures) -> list[int]:
    """First the examples of each cause and lead, then other flips, the most evenly split first."""
    flags = case_flags(sheet, None)
    found = [*summary["causes"], *summary["leads"]]
    ranks = {i: rank for rank, one in [*enumerate(found)][::-1] for i in one["ids"][:EXAMPLES]}
    cited = np.array([ranks.get(case_id, len(found)) for case_id in ids])
    order = np.lexsort((-entropy(sheet.counts()), flags["flip"] != 1, cited))
    return [int(row) for row in order[flags["split"][order] == 1][:MAX_CASES]]


def disagreement(
    sheet: Sheet, row: int, summary: Figures, with_steps: bool = False
) -> Disagreement:
    votes, sides = sheet.said(row), defaultdict(list)
    for vote in votes:
        sides[vote.verdict or ""].append(
            vote if with_steps else vote._replace(trace=Trace(url=vote.trace.url))
        )
    voters = [{vote.member for vote in side} for verdict, side in sides.items() if verdict]
    causes = [(cause["member"], cause["sort"], cause["tool"]) for cause in summary["causes"]]
    found = [runs.parting(bearing(runs, causes)) for runs in flipping_runs(votes, sheet.verdicts)]
    return Disagreement(
        row,
        [member for member in sheet.members if sum(member in side for side in voters) > 1],
        {verdict: sides[verdict] for verdict in (*sheet.verdicts, "") if verdict in sides},
        found or partings(votes, sheet.verdicts),
    )
