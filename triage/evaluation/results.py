"""An evaluation case by case: for its JSON, and for the review queue."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from triage.committee.secrets import mask_secrets, mask_text
from triage.domain.errors import InputError
from triage.domain.task import Task
from triage.evaluation.disagreements import disagreement
from triage.evaluation.evaluate import Evaluation
from triage.evaluation.metrics import Figures
lazy from triage.evaluation.log_sheet import SOURCE


def case_results(evaluation: Evaluation, every_case: bool) -> list[Figures]:
    """The votes and reasons of the first split cases; or of all cases, with their steps."""
    sheet, ids = evaluation.sheet, evaluation.outcomes["id"]
    found = []
    every = (disagreement(sheet, row, evaluation.summary, True) for row in range(len(ids)))
    for case in every if every_case else evaluation.disagreements:
        truth = evaluation.subjects.truth_of(row := case.row)
        votes = [vote._asdict() for side in case.sides.values() for vote in side]
        found.append(
            {
                "id": ids[row],
                "verdict": evaluation.outcomes["verdict"][row],
                "truth": truth and truth.verdict,
                "analyst": (truth and truth.analyst) or None,
                "reason": mask_text(truth.reason) if truth and truth.reason else None,
                "votes": votes,
                "partings": [{"member": p.member, "findings": p.findings} for p in case.partings],
            }
        )
    return found


def logged_cases(evaluation: Evaluation) -> list[dict[str, Any]]:
    """The cases that a log holds, as records to add. Like its steps, they are masked."""
    found = []
    for case_id, case in zip(evaluation.outcomes["id"], evaluation.subjects.cases(), strict=True):
        if not case.content:
            raise InputError(
                f"The log does not show the case {case_id}, so no analyst could judge it. "
                "Give the file of cases too, or say where it is with --field input=PATH."
            )
        found.append(mask_secrets(case.content)[0] | {"id": case_id})
    return found


def check_queueable(evaluation: Evaluation, task: Task) -> None:
    if unknown := [name for name in evaluation.sheet.verdicts if not task.recognise(name)]:
        raise InputError(
            f"--queue needs the task's verdicts ({', '.join(task.verdicts)}), and the log has "
            f"{unknown[0]!r}. Point --field verdict=PATH at them, or set [task] in triage.toml."
        )


def logged_votes(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    """As rows for `run --votes`."""
    sheet = evaluation.sheet
    for row, case_id in enumerate(evaluation.outcomes["id"]):
        runs, source = Counter[str](), evaluation.subjects.case(row).source
        stored_id = case_id if source == SOURCE else evaluation.subjects.ids[row]
        for column, vote in zip(sheet.asked[row].nonzero()[0], sheet.said(row), strict=True):
            runs[vote.member] += 1
            steps = None if vote.trace.steps is None else [*map(vars, vote.trace.steps)]
            numbers = {name: float(values[row, column]) for name, values in sheet.numbers.items()}
            yield {
                "id": f"{source}:{stored_id}",
                "model": vote.member,
                "run": runs[vote.member],
                "verdict": vote.verdict,
                "rationale": vote.rationale,
                "steps": steps,
                "trace_url": vote.trace.url,
                **numbers,
            }
