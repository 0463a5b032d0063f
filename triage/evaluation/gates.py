"""Limits that turn an evaluation into a pass or a fail."""

from collections.abc import Iterator
from dataclasses import dataclass

from triage.domain.wording import counted
from triage.evaluation.metrics import Figures
from triage.evaluation.sheet import PASS_FAIL

# Failed votes cannot flip, so a broken agent would otherwise pass every gate.
DEFAULT_MAX_FAILED_RATE = 0.1
_MAX_NAMED = 50


@dataclass(frozen=True)
class Gates:
    max_flip_rate: float | None = None
    max_split_rate: float | None = None
    max_failed_rate: float | None = None
    min_accuracy: float | None = None
    max_missed: int | None = None
    no_regression: bool = False

    def missed(self, summary: Figures) -> list[str]:
        """A sentence for each gate missed."""
        return [sentence for missed in self.check(summary).values() for sentence in missed]

    def check(self, summary: Figures) -> dict[str, list[str]]:
        """For each gate, how it was missed. A figure that was not measured misses its gate."""
        limits = {name: limit for name, limit in vars(self).items() if name[:4] in ("max_", "min_")}
        if self != Gates() and self.max_failed_rate is None:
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
                found[option].append(f"{option}: {name[4:]} is {value:.4g}.")
        if self.no_regression:
            found["--no-regression"] = [f"--no-regression: {how}" for how in _regressions(summary)]
        return found


def _regressions(summary: Figures) -> Iterator[str]:
    if "comparison" not in summary:
        yield "there is no baseline to compare with."
        return
    # A few attacks can never reach significance, and each of them matters.
    if lost := summary["comparison"]["lost"]:
        graded = summary["verdicts"] == list(PASS_FAIL)
        noun, before, now = (
            ("case", "passed", "failed") if graded else ("attack", "caught", "missed")
        )
        names = ", ".join(lost[:_MAX_NAMED]) + (" and more" if lost[_MAX_NAMED:] else "")
        yield (
            f"{counted(len(lost), noun)} that the baseline {before} in every run, "
            f"now {now} in every run: {names}."
        )
    for name, m in summary["comparison"]["measures"].items():
        if m["change"] == "worse":
            yield f"{name} cases rose from {m['before']} to {m['after']} (p = {m['p_value']:.2g})."
