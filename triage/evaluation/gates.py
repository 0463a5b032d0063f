"""Limits that turn an evaluation into a pass or a fail."""

from collections.abc import Iterator
from dataclasses import dataclass

from triage.domain.wording import counted
from triage.evaluation.ids import named
from triage.evaluation.metrics import Figures
from triage.evaluation.sheet import PASS_FAIL

# Failed votes cannot flip, so a broken agent would otherwise pass every gate.
DEFAULT_MAX_FAILED_RATE = 0.1
_MAX_NAMED = 50
_REUSED = (
    "Votes of an earlier evaluation were used, and the agent may have changed since. "
    "Evaluate with anew=True."
)


@dataclass(frozen=True)
class Gates:
    max_flip_rate: float | None = None
    max_split_rate: float | None = None
    max_failed_rate: float | None = None
    min_accuracy: float | None = None
    max_missed: int | None = None
    no_regression: bool = False

    @property
    def any_set(self) -> bool:
        return self != Gates()

    @property
    def needs_truth(self) -> bool:
        return self.min_accuracy is not None or self.max_missed is not None

    def missed(self, summary: Figures) -> list[str]:
        """A sentence for each gate missed."""
        return [sentence for missed in self.check(summary).values() for sentence in missed]

    def check(self, summary: Figures) -> dict[str, list[str]]:
        """For each gate, how it was missed. A figure that was not measured misses its gate."""
        limits = {name: limit for name, limit in vars(self).items() if name[:4] in ("max_", "min_")}
        if self.any_set and self.max_failed_rate is None:
            limits["max_failed_rate"] = DEFAULT_MAX_FAILED_RATE
        found: dict[str, list[str]] = {}
        for name, limit in limits.items():
            if limit is None:
                continue
            value, option = summary.get(name[4:]), f"--{name.replace('_', '-')} {limit:g}"
            found[option] = []
            if value is None:
                found[option].append(f"{option}: {name[4:]} could not be measured.")
            elif value > limit if name.startswith("max_") else value < limit:
                ids = summary.get("missed_ids") if name == "max_missed" else None
                which = f": {named(ids, _MAX_NAMED)}" if ids else ""
                found[option].append(f"{option}: {name[4:]} is {value:.4g}{which}.")
        if self.no_regression:
            found["--no-regression"] = [f"--no-regression: {how}" for how in _regressions(summary)]
        if (self.needs_truth or self.no_regression) and (doubt := _mismatched_truth(summary)):
            found["--truth"] = [doubt]
        if self.any_set and summary.get("reused_votes"):
            found["fresh votes"] = [_REUSED]
        return found


def _mismatched_truth(summary: Figures) -> str | None:
    """The truth may cover more cases, or fewer. With both at once, an id may be misspelt."""
    rows, cases = summary.get("unmatched_truth_ids"), summary.get("no_truth_ids")
    if not rows or not cases:
        return None
    return (
        f"--truth: there is no case for {counted(len(rows), 'row')} ({named(rows)}), and no row "
        f"for {counted(len(cases), 'case')} ({named(cases)}), so an attack may have gone unscored. "
        "Mend the ids, give each case a row, or remove the other rows."
    )


def _regressions(summary: Figures) -> Iterator[str]:
    if (comparison := summary.get("comparison")) is None:
        yield "there is no baseline to compare with."
        return
    graded = summary["verdicts"] == list(PASS_FAIL)
    noun, before, now = ("case", "passed", "failed") if graded else ("attack", "caught", "missed")
    # A few attacks can never reach significance by McNemar's test, and each of them matters.
    for which, how in (("lost", "in every run"), ("slipped_beyond_chance", "by the majority")):
        if ids := comparison[which]:
            yield (
                f"{counted(len(ids), noun)} that the baseline {before} in every run, "
                f"now {now} {how}: {named(ids, _MAX_NAMED)}."
            )
    for name, m in comparison["measures"].items():
        if m["change"] == "worse":
            yield f"{name} cases rose from {m['before']} to {m['after']} (p = {m['p_value']:.2g})."
    if gone := comparison["left_out_ids"]:
        yield (
            f"this evaluation lacks {counted(len(gone), 'case')} of the baseline: "
            f"{named(gone, _MAX_NAMED)}. If that is meant, renew the baseline: run once without "
            "--no-regression, and with --baseline FILE or the baseline's --name."
        )
