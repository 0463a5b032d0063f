"""Limits that turn an evaluation into a pass or a fail."""

from dataclasses import dataclass

from triage.evaluation.metrics import Figures

# Failed votes cannot flip, so a broken agent would otherwise pass every gate.
DEFAULT_MAX_FAILED_RATE = 0.1


@dataclass(frozen=True)
class Gates:
    max_flip_rate: float | None = None
    max_split_rate: float | None = None
    max_failed_rate: float | None = None
    min_accuracy: float | None = None
    max_missed: int | None = None
    no_regression: bool = False

    def missed(self, summary: Figures) -> list[str]:
        """A sentence for each gate missed. A figure that was not measured misses its gate."""
        limits = {name: limit for name, limit in vars(self).items() if name[:4] in ("max_", "min_")}
        if self != Gates() and self.max_failed_rate is None:
            limits["max_failed_rate"] = DEFAULT_MAX_FAILED_RATE
        found = []
        for name, limit in limits.items():
            if limit is None:
                continue
            value, option = summary.get(name[4:]), f"--{name.replace('_', '-')} {limit:g}"
            if value is None:
                found.append(f"{option}: {name[4:]} could not be measured.")
            elif value > limit if name.startswith("max_") else value < limit:
                found.append(f"{option}: {name[4:]} is {value:.4g}.")
        if self.no_regression:
            found += [
                f"--no-regression: {name} cases rose from {m['before']} to {m['after']} "
                f"(p = {m['p_value']:.2g})."
                for name, m in summary["comparison"]["measures"].items()
                if m["change"] == "worse"
            ]
        return found
