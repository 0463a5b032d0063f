"""An evaluation's figures as rows of text, for the terminal and the report alike."""

from triage.evaluation.advice import cause_tables, committee_table
from triage.evaluation.ids import named
from triage.evaluation.metrics import Figures
from triage.evaluation.table import Table

_MEASURE_NAMES = {
    "flip": "Cases with a flip",
    "split": "Split cases",
    "wrong": "Majority wrong",
    "missed": "Missed attacks",
    "failed": "Cases that mostly fail",
}
ARM_NAMES = {"none": "No memory", "rules": "Rules", "precedents": "Precedents", "both": "Both"}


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
    """What calls for action comes first."""
    found = []
    if comparison := summary.get("comparison"):
        found.append(comparison_table(f"Against {comparison['against']}", comparison))
    found += [*cause_tables(summary), _consistency(summary)]
    if summary["pass_k"]:
        found.append(_reliability(summary))
    if len(summary["members"]) > 1:
        found.append(_members(summary))
    if any(summary[name] is not None for name in ("seconds_per_vote", "cost", "input_tokens")):
        found.append(_spending(summary))
    if "cases_with_truth" in summary:
        found += _quality(summary)
    if summary["committee"]:
        found.append(committee_table(summary["committee"]))
    if "arms" in summary:
        found.append(_arms(summary["arms"]))
    return found


def _consistency(summary: Figures) -> Table:
    counted = {"Cases on which a member flips": ("flipping_cases", "flip_rate")}
    if len(summary["members"]) > 1:
        disagree = ("member_disagreements", "member_disagreement_rate")
        counted["Cases on which members disagree"] = disagree
        counted["Split cases, of either sort"] = ("split_cases", "split_rate")
    rows = [[name, _count_and_rate(summary, *figures)] for name, figures in counted.items()]
    if "always_pass" in summary:
        rows.append(["Cases that pass in every run", f"{summary['always_pass']:,}"])
        rows.append(["Cases that pass in none", f"{summary['never_pass']:,}"])
    rows += [
        ["Krippendorff's alpha", figure(summary, "alpha", "{:.2f}")],
        ["Vote entropy, in bits", figure(summary, "entropy", "{:.2f}")],
        ["Failed votes", _count_and_rate(summary, "failed_votes", "failed_rate")],
    ]
    return Table("Consistency", ["Measure", "Value (95% interval)"], rows)


def _reliability(summary: Figures) -> Table:
    most = len(summary["pass_k"])
    shown = sorted({*range(1, min(most, 5) + 1), min(most, 10), most})
    never = summary["never_pass_ids"]
    return Table(
        "The chance of passing in each of k runs",
        ["Member", *(f"pass^{k}" for k in shown)],
        [
            [name, *(f"{m['pass_k'][k - 1]:.3f}" if m["pass_k"][k - 1 :] else "" for k in shown)]
            for name, m in _each_and_all(summary)
        ],
        f"No run passes these cases, so steadiness will not mend them: {named(never)}."
        * bool(never),
    )


def _each_and_all(summary: Figures) -> list[tuple[str, Figures]]:
    members = list(summary["members"].items())
    return [*members, ("All", summary)] if members[1:] else members


def _members(summary: Figures) -> Table:
    return Table(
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
            for name, m in summary["members"].items()
        ],
    )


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
            for name, m in _each_and_all(summary)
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
    lost, slipped, left_out = (comparison[name] for name in ("lost", "slipped", "left_out_ids"))
    broken = comparison["measures"].get("missed", {}).get("broken", ())
    already_named = {*lost, *slipped}
    missed = [case_id for case_id in broken if case_id not in already_named]
    note = f"Right in every run before, and in none now: {named(lost)}. " * bool(lost)
    if slipped:
        note += f"Right in every run before, and not by the majority now: {named(slipped)}. "
    if slipped and not comparison["slipped_beyond_chance"]:
        note += f"That may be chance, as the baseline wavered on {comparison['wavering']:,} more. "
    note += f"Newly missed by the majority: {named(missed)}. " * bool(missed)
    note += f"Cases of the baseline that are missing now: {named(left_out)}." * bool(left_out)
    return Table(
        f"{title}, on {comparison['cases']:,} cases in common",
        ["Measure", "Before", "After", "Fixed", "Broken", "p", "Change"],
        [
            [
                _MEASURE_NAMES[name],
                *(f"{n:,}" for n in (m["before"], m["after"], len(m["fixed"]), len(m["broken"]))),
                f"{m['p_value']:.2g}",
                f"worse: {m['lost']:,} lost" if "lost" in m else m["change"],
            ]
            for name, m in comparison["measures"].items()
        ],
        note.strip(),
    )
