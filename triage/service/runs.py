"""Runs that are started from the console: what they need, and how they are going."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from triage.domain.config import FILE_NAME, write_config
from triage.domain.errors import InputError
from triage.domain.wording import counted
from triage.service.background import Background
from triage.workspace import Workspace
lazy from triage.cases.intake import Added
lazy from triage.cases.records import Upload

_SILENT_SECONDS = 15


@dataclass(frozen=True)
class RunReport:
    state: Literal["going", "done", "incomplete", "failed", "stopped"]
    text: str
    failures: list[str] = field(default_factory=list)
    share: float = 0


def name_committee(workspace: Workspace, models: str, base_url: str) -> list[str]:
    """Only the first: whoever sets a member's address decides where its key is sent."""
    path, names = workspace.folder / FILE_NAME, models.replace(",", " ").split()
    if workspace.config.committee or (workspace.database.shared and not path.exists()):
        raise InputError(f"This workspace's committee is changed in its {FILE_NAME}.")
    if not names:
        raise InputError("Name at least one model, such as openai/gpt-4o-mini.")
    write_config(path, None, names, base_url.strip() or None)
    return names


def add_and_run(
    workspace: Workspace,
    runner: Background,
    uploads: Sequence[Upload],
    embedded: bool,
    day_first: bool | None = None,
) -> Added | None:
    """No run starts for files that hold no case."""
    if not embedded and not workspace.config.committee:
        raise InputError("There is no committee. Name a model, or tick the small built-in models.")
    added = workspace.add(*uploads, day_first=day_first) if uploads else None
    if not added and not workspace.health().by_status.total():
        raise InputError("There are no cases to run on. Choose a file of alerts first.")
    if not added or added.added or added.duplicates:
        runner.request(embedded=embedded)
    return added


def report_on(workspace: Workspace, runner: Background) -> RunReport | None:
    """The run that is going, or else the last one."""
    if not runner.started_at:
        return None
    valid, failures = workspace.review.latest_votes(datetime.fromtimestamp(runner.started_at, UTC))
    if runner.busy:
        step, done, total = runner.progress or ("Starting", 0, None)
        text = f"{step}: {done:,} of {total:,}." if total else f"{step}."
        if total and (silent := time.time() - runner.progressed_at) > _SILENT_SECONDS:
            text += f" No case has had all its answers for {silent:.0f} s."
        return RunReport("going", text, failures, min(done / total, 1) if total else 0)
    if runner.stopped:
        return RunReport(
            "stopped", "The votes so far are kept, and the next run goes on.", failures
        )
    if not (work := runner.result):
        return RunReport("failed", runner.problem or "", failures)
    text = f"The run made {counted(work['calls'], 'call')}. Cost: {work['cost']}."
    if work["pending"]:
        text += f" Still pending: {counted(work['pending'], 'case')}."
    if work["failures"] and not valid:
        return RunReport("failed", f"No vote was valid. {text}", work["failures"])
    whole = not work["failures"] and not work["pending"]
    return RunReport("done" if whole else "incomplete", text, work["failures"])
