"""An evaluation's figures as rows of text, for the terminal and the report alike."""

from dataclasses import dataclass

from triage.evaluation.metrics import Figures

_MEASURE_NAMES = {
    "flip": "Cases with a flip",
    "split": "Split cases",
    "wrong": "Majority wrong",
    "missed": "Missed attacks",
}
ARM_NAMES = {"none": "No memory", "rules": "Rules", "precedents": "Precedents", "both": "Both"}


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]


def figure(figures: Figures, name: str, form: str, missing: str = "not measured") -> str:
    """A value with its interval in brackets, or its spread over runs after ±."""
    if figures.get(name) is None:
        return missing
    text = form.format(figures[name])
    if figures.get(f"{name}_sd") is not None:
        text += f" ± {form.format(figures[f'{name}_sd'])}"
    if interval := figures.get(f"{name}_ci"):
        text += f" ({form.format(interval[0])} to {form.format(interval[1])})"
    return text


def _count_and_rate(summary: Figures, count: str, rate: str) -> str:
    return (
        "not measured"
        if summary[rate] is None
        else f"{summary[count]:,} or {figure(summary, rate, '{:.1%}')}"
    )


def tables(summary: Figures) -> list[Table]:
    members = summary["members"]
    found = [
        Table(
            "Consistency",
            ["Measure", "Value (95% interval)"],
            [
                [
                    "Cases on which a member flips",
                    _count_and_rate(summary, "flipping_cases", "flip_rate"),
                ],
                [
                    "Cases on which members disagree",
                    _count_and_rate(summary, "member_disagreements", "member_disagreement_rate"),
                ],
                [
                    "Split cases, of either sort",
                    _count_and_rate(summary, "split_cases", "split_rate"),
                ],
                ["Krippendorff's alpha", figure(summary, "alpha", "{:.2f}")],
                ["Vote entropy, in bits", figure(summary, "entropy", "{:.2f}")],
                ["Failed votes", _count_and_rate(summary, "failed_votes", "failed_rate")],
            ],
        ),
        Table(
            "Members",
            ["Member", "Runs", "Flips", "Alpha", "Failed votes"],
            [
                [
                    name,
                    str(m["runs"]),
                    _count_and_rate(m, "flips", "flip_rate"),
                    figure(m, "alpha", "{:.2f}"),
                    f"{m['failed_votes']:,}",
                ]
                for name, m in members.items()
            ],
        ),
    ]
    if summary["seconds_per_vote"] is not None:
        found.append(_spending(summary))
    if "accuracy" in summary:
        found += _quality(summary)
    if "arms" in summary:
        found.append(_arms(summary["arms"]))
    if "comparison" in summary:
        found.append(
            comparison_table(f"Against {summary['comparison']['against']}", summary["comparison"])
        )
    return found


def _spending(summary: Figures) -> Table:
    return Table(
        "Cost and speed",
        ["Member", "Tokens in", "Tokens out", "Cost", "Seconds a vote", "95th percentile"],
        [
            [
                name,
                figure(m, "input_tokens", "{:,}", "unknown"),
                figure(m, "output_tokens", "{:,}", "unknown"),
                figure(m, "cost", "${:,.4f}", "unknown"),
                figure(m, "seconds_per_vote", "{:.2f}"),
                figure(m, "seconds_p95", "{:.2f}"),
            ]
            for name, m in [*summary["members"].items(), ("All", summary)]
        ],
    )


def _quality(summary: Figures) -> list[Table]:
    return [
        Table(
            f"Against the truth for {summary['cases_with_truth']:,} cases (± spread over runs)",
            ["Member", "Accuracy", "Missed attacks", "False alarms"],
            [
                [
                    name,
                    figure(m, "accuracy", "{:.1%}"),
                    figure(m, "missed", "{:.1f}"),
                    figure(m, "false_alarms", "{:.1f}"),
                ]
                for name, m in [*summary["members"].items(), ("Majority", summary)]
            ],
        ),
        Table(
            "What predicts the majority's errors",
            ["Signal", "AUROC (0.5 is chance)"],
            [
                ["Disagreement", figure(summary, "disagreement_auroc", "{:.2f}")],
                ["Low stated confidence", figure(summary, "confidence_auroc", "{:.2f}")],
                ["Errors with no disagreement at all", f"{summary['unanimous_but_wrong']:,} cases"],
            ],
        ),
    ]


def _arms(arms: Figures) -> Table:
    def cell(arm: str, measure: str) -> str:
        found = arms[arm]["comparison"]["measures"].get(measure)
        if found is None or arm == "none":
            return f"{found['after']:,}" if found else "not measured"
        return f"{found['after']:,} (p = {found['p_value']:.2g})"

    measures = list(arms["none"]["comparison"]["measures"])
    return Table(
        "With and without memory (p is against no memory)",
        ["In the prompt", *(_MEASURE_NAMES[measure] for measure in measures)],
        [[ARM_NAMES[arm], *(cell(arm, measure) for measure in measures)] for arm in arms],
    )


def comparison_table(title: str, comparison: Figures) -> Table:
    return Table(
        f"{title}, on {comparison['cases']:,} cases in common",
        ["Measure", "Before", "After", "Fixed", "Broken", "p", "Change"],
        [
            [
                _MEASURE_NAMES[name],
                *(f"{n:,}" for n in (m["before"], m["after"], len(m["fixed"]), len(m["broken"]))),
                f"{m['p_value']:.2g}",
                m["change"],
            ]
            for name, m in comparison["measures"].items()
        ],
    )
