"""What happened to each case, and the paired comparison of two evaluations."""

from typing import Any

import numpy as np

from triage.domain.errors import InputError
from triage.domain.vote import majority
from triage.evaluation.metrics import UNMEASURED, Figures, case_flags
from triage.evaluation.sheet import PASS_FAIL, Sheet
from triage.evaluation.statistics import Array, mcnemar

Outcomes = dict[str, list[Any]]
"""Columns of equal length: `id`, the majority's `verdict`, all that its runs `said`, the verdicts
that would be `enough` to catch it, and a flag for each of the `MEASURES` taken."""

MEASURES = ("flip", "split", "wrong", "missed", "failed")
SIGNIFICANT = 0.05


def outcomes_of(ids: list[str], sheet: Sheet, truth: Array | None) -> Outcomes:
    counts, names = sheet.counts(), list(sheet.verdicts)
    distinct, places = np.unique(counts > 0, axis=0, return_inverse=True)
    said = [[names[n] for n in np.flatnonzero(given)] for given in distinct]
    found: Outcomes = {
        "id": ids,
        "verdict": [names[choice] if choice >= 0 else None for choice in majority(counts)],
        "said": [said[place] for place in places.ravel()],
        **{name: values.tolist() for name, values in case_flags(sheet, truth).items()},
    }
    if tuple(names) == PASS_FAIL:
        # One run that fails may be bad luck.
        passing = names[:1]
        found["enough"] = [passing if runs > 1 else None for runs in sheet.asked.sum(axis=1)]
    elif truth is not None:
        enough = [None, *(names[place:] for place in range(1, len(names)))]
        found["enough"] = [enough[max(place, 0)] for place in truth]
    return found


def compare(before: Outcomes, after: Outcomes) -> Figures:
    """Case by case, on the cases that both measured, with McNemar's exact test."""
    rows = {case_id: row for row, case_id in enumerate(before["id"])}
    pairs = [
        (case_id, rows[case_id], row) for row, case_id in enumerate(after["id"]) if case_id in rows
    ]
    if not pairs:
        raise InputError("The two evaluations have no case in common.")
    measures = {}
    for measure in (name for name in MEASURES if name in before and name in after):
        flags = [
            (case_id, before[measure][old], after[measure][new]) for case_id, old, new in pairs
        ]
        if flags := [entry for entry in flags if UNMEASURED not in entry[1:]]:
            measures[measure] = _change(flags)
    changed = [
        {"id": case_id, "before": before["verdict"][old], "after": after["verdict"][new]}
        for case_id, old, new in pairs
        if before["verdict"][old] != after["verdict"][new]
    ]
    lost = [case_id for case_id, old, new in pairs if _is_lost(before, old, after, new)]
    for name in {"missed", "failed"} & measures.keys() if lost else ():
        measures[name]["lost"] = len(lost)
    return {
        "cases": len(pairs),
        "left_out": len(rows) - len(pairs),
        "measures": measures,
        "changed_verdicts": changed,
        "lost": lost,
    }


def _change(flags: list[tuple[str, int, int]]) -> Figures:
    fixed = [case_id for case_id, old, new in flags if old > new]
    broken = [case_id for case_id, old, new in flags if old < new]
    p_value = mcnemar(len(fixed), len(broken))
    direction = "better" if len(fixed) > len(broken) else "worse"
    return {
        "cases": len(flags),
        "before": sum(old for _, old, _ in flags),
        "after": sum(new for _, _, new in flags),
        "p_value": p_value,
        "change": direction if p_value < SIGNIFICANT else "no clear change",
        "fixed": fixed,
        "broken": broken,
    }


def _is_lost(before: Outcomes, old: int, after: Outcomes, new: int) -> bool:
    """Caught in every run before, and in none now. A failed vote catches nothing."""
    # Either may have been made without the truth.
    known = (side["enough"][row] for side, row in ((after, new), (before, old)) if "enough" in side)
    enough, said = set(next(known, None) or ()), _said(before, old)
    return bool(said) and said <= enough and not enough & _said(after, new)


def _said(outcomes: Outcomes, row: int) -> set[str]:
    if "said" in outcomes:
        return set(outcomes["said"][row])
    # Of an evaluation stored without that column, only this much is known.
    return {outcomes["verdict"][row], *["another"] * (outcomes["split"][row] == 1)} - {None}
