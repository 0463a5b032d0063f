"""The HTML report: one file, with no script and nothing to fetch."""

from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from triage.committee.lines import fit
from triage.committee.question import Shown
from triage.domain.case import headline
from triage.evaluation.advice import cause_tables
from triage.evaluation.disagreements import MAX_CASES, Disagreement, disagreement
from triage.evaluation.evaluate import Evaluation
from triage.evaluation.metrics import Figures
from triage.evaluation.tables import ARM_NAMES, tables

_CASE_CHARS = 3000


@dataclass(frozen=True)
class Bar:
    name: str
    text: str
    value: float
    interval: list[float] | None = None


def render_report(evaluation: Evaluation, missed_gates: list[str]) -> str:
    summary = evaluation.summary
    pages = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    return pages.get_template("report.html").render(
        summary=summary,
        missed_gates=missed_gates,
        opening=(opening := cause_tables(summary)),
        tables=[table for table in tables(summary) if table not in opening],
        plots={title: bars for title, bars in _plots(summary).items() if bars[1:]},
        cases=[_case(evaluation, found) for found in evaluation.disagreements],
        missed=[_case(evaluation, found) for found in _missed_by_all(evaluation)],
        dismissal=evaluation.sheet.verdicts[0],
    )


def _missed_by_all(evaluation: Evaluation) -> list[Disagreement]:
    """No split leads to these, and they are the worst."""
    flags = zip(evaluation.outcomes.get("missed", ()), evaluation.outcomes["split"], strict=False)
    rows = [row for row, (missed, split) in enumerate(flags) if missed == 1 and split != 1]
    return [disagreement(evaluation.sheet, row, evaluation.summary) for row in rows[:MAX_CASES]]


def _plots(summary: Figures) -> dict[str, list[Bar]]:
    def shares(rows: Figures, name: str) -> list[Bar]:
        known = {label: row for label, row in rows.items() if row.get(name) is not None}
        return [
            Bar(label, f"{row[name]:.1%}", row[name], row[f"{name}_ci"])
            for label, row in known.items()
        ]

    arms = {ARM_NAMES[arm]: figures for arm, figures in summary.get("arms", {}).items()}
    return {
        "Flip rate": shares(summary["members"], "flip_rate"),
        "pass^k": [
            Bar(f"k = {k + 1}", f"{value:.3f}", value, summary["pass_k_ci"][k])
            for k, value in enumerate((summary["pass_k"] or [])[:10])
        ],
        "Cases, by votes against the majority": [
            Bar(n, f"{c:,}", c) for n, c in summary["dissent"].items()
        ],
        "Accuracy": shares(summary["members"] | {"Majority": summary}, "accuracy")
        if "cases_with_truth" in summary
        else [],
        "Split rate, by memory": shares(arms, "split_rate"),
    }


def _case(evaluation: Evaluation, found: Disagreement) -> dict[str, Any]:
    case_id = evaluation.outcomes["id"][found.row]
    shown = Shown.of(evaluation.subjects.case(found.row))
    return {
        **vars(found),
        "id": case_id,
        "title": (shown.title or headline(shown.content) or case_id)[:200],
        "text": fit(shown.fields, _CASE_CHARS)[0],
        "truth": evaluation.subjects.truth_of(found.row),
    }
