"""From a sheet of votes to figures. What was not measured is None, never zero."""

from itertools import combinations
from statistics import fmean, stdev
from typing import Any

import numpy as np

from triage.domain.vote import majority
from triage.evaluation.sheet import FAILED, NOT_ASKED, Sheet
from triage.evaluation.statistics import (
    Array,
    Estimate,
    auroc,
    bootstrap,
    entropy,
    krippendorff_alpha,
    mean,
    pass_k,
    share,
)

Figures = dict[str, Any]
UNMEASURED = -1


def _figures(**estimates: Estimate | None) -> Figures:
    """Each value under its name, and its interval under the name with `_ci`."""
    result: Figures = {}
    for name, found in estimates.items():
        result[name] = found and found.value
        result[f"{name}_ci"] = found and [found.low, found.high]
    return result


def _rate(flags: Array) -> Estimate | None:
    return share(int((flags == 1).sum()), int((flags != UNMEASURED).sum()))


def _disagrees(counts: Array) -> Array:
    """1 or 0 for each case; `UNMEASURED` where there are not two valid votes to compare."""
    return np.where(counts.sum(axis=1) > 1, (counts > 0).sum(axis=1) > 1, UNMEASURED)


def case_flags(sheet: Sheet, truth: Array | None) -> dict[str, Array]:
    """For each case: did it split, did a member flip, was the majority wrong, or too mild?

    A case without a valid vote has been got wrong, and if it is an attack, missed.
    """
    flips = [_disagrees(sheet.counts(member)) for member in sheet.members]
    flags = {"split": _disagrees(sheet.counts()), "flip": np.max(flips, axis=0)}
    if truth is not None:
        said = majority(sheet.counts())
        scored = truth != UNMEASURED
        flags["wrong"] = np.where(scored, said != truth, UNMEASURED)
        flags["missed"] = np.where(scored & (truth > 0), said < truth, UNMEASURED)
    elif sheet.passed is not None:
        passes, runs = _passes(sheet.passed)
        flags["failed"] = np.where(_is_graded(sheet, runs), 2 * passes <= runs, UNMEASURED)
    return flags


def _is_graded(sheet: Sheet, runs: Array) -> Array:
    """A case that the log lacks has not passed."""
    return np.asarray((runs > 0) | ~sheet.asked.any(axis=1))


def _passes(passed: Array) -> tuple[Array, Array]:
    """For each case: the runs that passed, and those that were graded."""
    return (passed == 1).sum(axis=1), (passed != UNMEASURED).sum(axis=1)


def _reliability(sheet: Sheet, members: list[str]) -> Figures:
    """pass^k: the chance that a member passes a case in each of k runs."""
    if sheet.passed is None:
        return {"pass_k": None, "pass_k_ci": None}
    by_member = [_passes(sheet.passed[:, sheet.columns(member)]) for member in members]
    found = pass_k(*(np.stack(counts, axis=1) for counts in zip(*by_member, strict=True)))
    return {"pass_k": [e.value for e in found], "pass_k_ci": [[e.low, e.high] for e in found]}


def _members_disagree(sheet: Sheet) -> Array:
    """Whether two members' usual verdicts differ, so that one member's flip is not counted."""
    usual = [
        (c == c.max(axis=1, keepdims=True)) & (c > 0) for c in map(sheet.counts, sheet.members)
    ]
    flags = np.full(len(sheet.choices), UNMEASURED)
    for first, second in combinations(usual, 2):
        both = first.any(axis=1) & second.any(axis=1)
        flags = np.maximum(flags, np.where(both, ~(first & second).any(axis=1), UNMEASURED))
    return flags


def _common(sheet: Sheet, member: str | None) -> Figures:
    columns = sheet.columns(member) if member else list(range(len(sheet.seats)))
    counts, choices = sheet.counts(member), sheet.choices[:, columns]
    compared = counts[counts.sum(axis=1) > 1]
    asked, failed = int((choices != NOT_ASKED).sum()), int((choices == FAILED).sum())
    seconds = sheet.numbers["seconds"][:, columns]
    answered = ~np.isnan(seconds)
    figures: Figures = {"votes": asked, "failed_votes": failed}
    figures |= _figures(
        failed_rate=share(failed, asked),
        alpha=bootstrap(krippendorff_alpha, compared),
        entropy=mean(entropy(compared)),
        seconds_per_vote=mean(seconds[answered]),
    )
    figures["seconds_p95"] = float(np.percentile(seconds[answered], 95)) if answered.any() else None
    for name in ("input_tokens", "output_tokens", "cost"):
        values = sheet.numbers[name][:, columns]
        # A run that broke may have no count. A sum that lacks a valid vote's would mislead.
        values = values[(choices >= 0) | ~np.isnan(values)]
        known = len(values) > 0 and not np.isnan(values).any()
        figures[name] = (float if name == "cost" else int)(values.sum()) if known else None
        figures |= _figures(**{f"{name}_per_vote": mean(values) if known else None})
    return figures | _reliability(sheet, [member] if member else sheet.members)


def _quality(said: Array, truth: Array, counted: Array) -> Figures:
    """Each column of `said` is a run. Where `counted`, the lack of a verdict is an error."""
    scored = counted & (truth != UNMEASURED)[:, None]
    runs = [(said[rows, run], truth[rows]) for run, rows in enumerate(scored.T) if rows.any()]
    right = ((said == truth[:, None]) & scored).sum(axis=1)[scored.any(axis=1)]
    pairs = np.stack([right, scored.sum(axis=1)[scored.any(axis=1)]], axis=1)
    figures = _figures(
        accuracy=bootstrap(lambda rows, n: float(n @ rows[:, 0] / (n @ rows[:, 1])), pairs)
    )
    by_run = {
        "accuracy": [float((run == true).mean()) for run, true in runs],
        "missed": [float(((run < true) & (true > 0)).sum()) for run, true in runs],
        "false_alarms": [float((run > true).sum()) for run, true in runs],
    }
    for name, values in by_run.items():
        figures.setdefault(name, fmean(values) if values else None)
        figures[f"{name}_sd"] = stdev(values) if len(values) > 1 else None
    return figures


def _error_prediction(sheet: Sheet, wrong: Array) -> Figures:
    """How well each signal tells the majority's errors from its right verdicts (0.5 is chance)."""
    counts, stated = sheet.counts(), sheet.numbers["confidence"]
    backing = (sheet.choices == majority(counts)[:, None]) & ~np.isnan(stated)
    doubt = 1 - np.where(backing, stated, 0).sum(axis=1) / np.maximum(backing.sum(axis=1), 1)

    def area(score: Array, known: Array) -> Estimate | None:
        return bootstrap(
            auroc, np.stack([score.round(3), wrong], axis=1)[known & (wrong != UNMEASURED)]
        )

    return _figures(
        disagreement_auroc=area(entropy(counts), counts.sum(axis=1) > 1),
        confidence_auroc=area(doubt, backing.any(axis=1)),
    )


def summarise(sheet: Sheet, truth: Array | None) -> Figures:
    flags, between = case_flags(sheet, truth), _members_disagree(sheet)
    summary: Figures = {
        "cases": len(sheet.choices),
        "verdicts": list(sheet.verdicts),
        "split_cases": int((flags["split"] == 1).sum()),
        "flipping_cases": int((flags["flip"] == 1).sum()),
        "member_disagreements": int((between == 1).sum()),
    }
    summary |= _figures(
        split_rate=_rate(flags["split"]),
        flip_rate=_rate(flags["flip"]),
        member_disagreement_rate=_rate(between),
    )
    summary |= _common(sheet, None)
    counts = sheet.counts()
    dissent, cases = np.unique(
        (counts.sum(axis=1) - counts.max(axis=1))[counts.any(axis=1)], return_counts=True
    )
    summary["dissent"] = dict(zip(map(str, dissent), cases.tolist(), strict=True))
    if truth is not None:
        summary["cases_with_truth"] = int((truth != UNMEASURED).sum())
        said = majority(counts)[:, None]
        summary |= _quality(said, truth, np.ones_like(said, dtype=bool))
        summary |= _error_prediction(sheet, flags["wrong"])
        summary["unanimous_but_wrong"] = int(((flags["split"] == 0) & (flags["wrong"] == 1)).sum())
    elif sheet.passed is not None:
        passes, runs = _passes(sheet.passed)
        logged = float((runs > 0).sum() / max(_is_graded(sheet, runs).sum(), 1))
        summary["accuracy"] = summary["pass_k"][0] * logged if summary["pass_k"] else None
        summary["always_pass"] = int(((passes == runs) & (runs > 0)).sum())
        summary["never_pass"] = int(((passes == 0) & (runs > 0)).sum())
    summary["members"] = {}
    for member in sheet.members:
        flips, columns = _disagrees(sheet.counts(member)), sheet.columns(member)
        figures = {"runs": len(columns), "flips": int((flips == 1).sum())} | _figures(
            flip_rate=_rate(flips)
        )
        figures |= _common(sheet, member)
        if truth is not None:
            # A member's failed votes are counted apart.
            figures |= _quality(cast := sheet.choices[:, columns], truth, cast >= 0)
        summary["members"][member] = figures
    return summary
