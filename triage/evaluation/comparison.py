"""What happened to each case, and the paired comparison of two evaluations."""

from collections.abc import Collection
from typing import Any

import numpy as np

from triage.domain.errors import InputError
from triage.domain.vote import majority
from triage.evaluation.ids import named
from triage.evaluation.metrics import UNMEASURED, Figures, case_flags
from triage.evaluation.sheet import PASS_FAIL, Sheet
from triage.evaluation.statistics import Array, binomial_tail, mcnemar

Outcomes = dict[str, list[Any]]
"""Columns of equal length: `id`, the majority's `verdict`, all that its runs `said`, the verdicts
that would be `enough` to catch it, a flag for each of the `MEASURES` taken, and for passes and
fails the number of `runs`."""

MEASURES = ("flip", "split", "wrong", "missed", "failed")
SIGNIFICANT = 0.05
_SLIPS_BY_CHANCE = 0.11
"""Of an unchanged agent's cases that either waver in a baseline or slip from it, the share that
slip. With three runs each right with chance p, slips / wavers = p²(1 - p)(1 + 2p) / 3 < 0.12."""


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
        passing, found["runs"] = names[:1], sheet.asked.sum(axis=1).tolist()
        found["enough"] = [passing if runs != 1 else None for runs in found["runs"]]
    elif truth is not None:
        enough = [None, *(names[place:] for place in range(1, len(names)))]
        found["enough"] = [enough[max(place, 0)] for place in truth]
    return found


def check_same_kind(before: Outcomes, verdicts: Collection[str]) -> None:
    """Otherwise every case would seem to have changed."""
    if (old := _words(before)) and verdicts and old.isdisjoint(verdicts):
        hint = ""
        if old <= {*PASS_FAIL} or {*verdicts} <= {*PASS_FAIL}:
            hint = " Give --pass for both, or for neither."
        raise InputError(
            f"The outcomes differ in kind: the baseline has {named(sorted(old), 5)}, and this "
            f"evaluation has {named(sorted(verdicts), 5)}.{hint}"
        )


def _words(outcomes: Outcomes) -> set[str]:
    lists = (*outcomes.get("said", ()), *outcomes.get("enough", ()), outcomes["verdict"])
    return {word for words in lists for word in words or () if word}


def compare(before: Outcomes, after: Outcomes) -> Figures:
    """Case by case, on the cases that both measured, with McNemar's exact test."""
    rows = {case_id: row for row, case_id in enumerate(before["id"])}
    pairs = [
        (case_id, rows[case_id], row) for row, case_id in enumerate(after["id"]) if case_id in rows
    ]
    if not pairs:
        raise InputError("The two evaluations have no case in common.")
    if (_words(before) <= {*PASS_FAIL}) != ((words := _words(after)) <= {*PASS_FAIL}):
        check_same_kind(before, words)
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
    lost, slipped, wavering = _setbacks(before, after, pairs)
    beyond_chance = bool(slipped) and (
        not wavering
        or binomial_tail(len(slipped), len(slipped) + wavering, _SLIPS_BY_CHANCE) < SIGNIFICANT
    )
    failing_slips = slipped if beyond_chance else []
    if failing := len(lost) + len(failing_slips):
        for name in {"missed", "failed"} & measures.keys():
            measures[name]["lost"] = failing
    still_here = set(after["id"])
    return {
        "cases": len(pairs),
        "left_out": len(rows) - len(pairs),
        "left_out_ids": [case_id for case_id in rows if case_id not in still_here],
        "measures": measures,
        "changed_verdicts": changed,
        "lost": lost,
        "slipped": slipped,
        "slipped_beyond_chance": failing_slips,
        "wavering": wavering,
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


def _setbacks(
    before: Outcomes, after: Outcomes, pairs: list[tuple[str, int, int]]
) -> tuple[list[str], list[str], int]:
    """Of the cases that every run caught before: those that none catches now, and those that only
    the majority misses. Then how many were caught in just some runs. A failed vote catches nothing.
    """
    lost, slipped, wavering = [], [], 0
    for case_id, old, new in pairs:
        enough, said = _enough(before, old, after, new), _said(before, old)
        if not said & enough:
            continue
        if said - enough:
            wavering += 1
        elif not enough & _said(after, new):
            lost.append(case_id)
        elif after["verdict"][new] not in enough and not _is_tied(after, new):
            slipped.append(case_id)
    return lost, slipped, wavering


def _is_tied(outcomes: Outcomes, row: int) -> bool:
    """Of a log's case with mixed runs: one pass and one fail are no majority."""
    return "runs" in outcomes and outcomes["runs"][row] == 2


def _enough(before: Outcomes, old: int, after: Outcomes, new: int) -> set[str]:
    """Either may have been made without this case's truth."""
    is_known = "enough" in after and ("wrong" not in after or after["wrong"][new] != UNMEASURED)
    side, row = (after, new) if is_known else (before, old)
    return set(side["enough"][row] or ()) if "enough" in side else set()


def _said(outcomes: Outcomes, row: int) -> set[str]:
    if "said" in outcomes:
        return set(outcomes["said"][row])
    # Of an evaluation stored without that column, only this much is known.
    return {outcomes["verdict"][row], *["another"] * (outcomes["split"][row] == 1)} - {None}
