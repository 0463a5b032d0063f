"""The whole loop on the sample data: vote without memory, add the labelled history, vote again.

The next day's alerts then arrive, if the sample has them, and are left for the analyst.
"""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from triage.domain.config import FILE_NAME, workspace_folder, write_config
from triage.domain.errors import InputError
from triage.domain.member_config import EMBEDDED_COMMITTEE
from triage.pipeline.failures import raise_if_stopped
from triage.rules.feedback_rows import read_truth
from triage.workspace import Workspace

_AUTHOR = "sample data (model-labelled)"


@dataclass(frozen=True)
class Measured:
    split: int
    right: int


@dataclass(frozen=True)
class DemoResult:
    cases: int
    labels: int
    before: Measured
    after: Measured
    arrived: int
    """The next day's cases, which are not measured."""


def prepare_folder(given: Path | None, default: Path, task: str) -> Path:
    """A new workspace: sample labels must not join a real one, nor overwrite an earlier demo."""
    if given is not None and given.is_dir() and any(given.iterdir()):
        raise InputError(f"{given} is not empty. The demo needs a new workspace of its own.")
    numbered = (default / str(number) for number in range(1, 1 << 30))
    folder = workspace_folder(given or next(path for path in numbered if not path.exists()))
    write_config(folder / FILE_NAME, task, [member.title for member in EMBEDDED_COMMITTEE], None)
    return folder


def run_demo(workspace: Workspace, task: str) -> DemoResult:
    samples = Path(str(files("grayzone_data"))) / task
    truth = read_truth(samples / "truth.csv", workspace.config.task)

    def run() -> None:
        raise_if_stopped(workspace.run().work)

    def run_and_measure() -> Measured:
        run()
        decisions = [decision for decision in workspace.decisions() if decision.id in truth]
        split = sum(decision.lane == "disagreement" for decision in decisions)
        return Measured(
            split, sum(decision.verdict == truth[decision.id] for decision in decisions)
        )

    for rule in (samples / "rules.txt").read_text("utf-8").splitlines():
        workspace.rules.add(rule, author=_AUTHOR)
    workspace.add(samples / "cases.jsonl")
    before = run_and_measure()
    workspace.add(samples / "history.jsonl")
    labels = workspace.feedback.import_file(
        samples / "feedback.csv", analyst=_AUTHOR, drafts=False
    ).labels
    after, arrived = run_and_measure(), 0
    if (next_day := samples / "next-day.jsonl").exists():
        arrived = workspace.add(next_day).added
        run()
    return DemoResult(len(truth), labels, before, after, arrived)
