"""One evaluation from start to end: votes, figures, comparisons, and the stored result."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from triage.cases.records import Input
from triage.committee.hosts import end_hosts
from triage.committee.runner import Runner, Work
from triage.domain.errors import InputError
from triage.domain.wording import counted
from triage.evaluation import archive
from triage.evaluation.committees import MISS_COST, rank_committees
from triage.evaluation.comparison import Outcomes, check_same_kind, compare, outcomes_of
from triage.evaluation.disagreements import Disagreement, disagreement, explain_flips, split_rows
from triage.evaluation.freshness import Round
from triage.evaluation.ids import masked_ids, named
from triage.evaluation.metrics import UNMEASURED, Figures, summarise
from triage.evaluation.polling import function_runner, live_sheet, polls
from triage.evaluation.sheet import Sheet, recorded_sheet
from triage.evaluation.statistics import Array
from triage.evaluation.subjects import Subjects
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.recorded_votes import Recorded
lazy from triage.evaluation.log_sheet import load_log

ARMS = ("none", "rules", "precedents", "both")


@dataclass(frozen=True)
class Options:
    truth: Input | None = None
    votes: Input | None = None
    memory: Literal["none", "rules", "precedents", "both", "compare"] | None = None
    """What goes into the prompts. The default is both; `compare` evaluates all four."""
    name: str | None = None
    """Votes are kept by name, so a new name asks everything anew."""
    against: str | Path | None = None
    """A stored evaluation's name or number, or a baseline file."""
    anew: bool = False
    """Ask your own agents again, as a gate needs. An interrupted evaluation is still resumed."""
    embedded: bool = False
    max_cost: float | None = None
    needs_truth: bool = False
    """Stop before any call if nothing says which verdicts are right."""
    miss_cost: float = MISS_COST
    """In choosing a committee: how many cases an analyst would look at to catch one attack."""
    agent: Callable[[Any], Any] | None = None
    """A function, plain or async, in place of the committee."""
    runs: int | None = None
    concurrency: int | None = None
    timeout: float | None = None
    version: str | None = None
    """These four are the `agent`'s. Without a version, no earlier vote of it is used again."""
    log: Input | None = None
    """Another tool's runs, in place of the committee."""
    fields: Mapping[str, str] = field(default_factory=dict)
    passing: str | float | None = None
    """The log's outcome that is a pass."""

    @property
    def arms(self) -> tuple[str, ...]:
        return ARMS if self.memory == "compare" else (self.memory or "both",)

    @property
    def agent_settings(self) -> dict[str, Any]:
        names = ("runs", "concurrency", "timeout", "version")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def is_recorded(self) -> bool:
        return self.votes is not None or self.log is not None

    def check(self) -> None:
        if self.is_recorded and (self.memory or self.embedded):
            raise InputError(
                "Recorded votes cannot react to a prompt: drop --memory and --embedded."
            )
        if sum(way is not None for way in (self.votes, self.log, self.agent)) + self.embedded > 1:
            raise InputError("Give only one of --votes, --log, --embedded and an agent.")
        if self.log is None and (self.fields or self.passing is not None):
            raise InputError("--field and --pass go with --log.")
        if self.agent is None and self.agent_settings:
            raise InputError(
                f"`{min(self.agent_settings)}` goes with `agent`. Members have their own."
            )
        if self.agent is not None and self.max_cost is not None:
            raise InputError("`max_cost` needs prices: name the function in triage.toml with them.")
        if self.name is not None and not re.fullmatch(r"(?!\d+$)[\w./-]{1,100}", self.name):
            raise InputError("A name holds letters, digits and . / _ -, and is not just a number.")


@dataclass(frozen=True)
class Evaluation:
    summary: Figures
    """The figures, as `triage eval --json` prints them."""
    work: Work
    recorded: Recorded | None
    subjects: Subjects
    sheet: Sheet
    truth: Array | None
    outcomes: Outcomes

    @cached_property
    def disagreements(self) -> list[Disagreement]:
        """The first split cases, with where their runs part."""
        rows = split_rows(self.sheet, self.outcomes["id"], self.summary)
        return [disagreement(self.sheet, row, self.summary) for row in rows]


def _read_cases(pipeline: Pipeline, given: Input | None, options: Options) -> Subjects:
    if given is None:
        raise InputError("Give a file of cases, or another tool's runs with --log.")
    subjects = Subjects.read(pipeline.config, given)
    if options.truth is not None:
        subjects.add_truth(options.truth, pipeline.config.task)
    if options.needs_truth and not subjects.truth:
        raise InputError("--min-accuracy and --max-missed need --truth.")
    return subjects


def _runner(pipeline: Pipeline, options: Options, asking: Round) -> Runner:
    if options.agent is not None:
        settings = options.agent_settings
        if options.version is not None:
            settings["version"] = f"{options.version}+{asking.number}"
        return function_runner(pipeline, options.agent, settings)
    return pipeline.runner(options.embedded, options.max_cost, members=asking.committee())


def estimate(pipeline: Pipeline, given: Input | None, options: Options) -> Work:
    options.check()
    if options.log is not None:
        return Work()
    subjects = _read_cases(pipeline, given, options)
    if options.is_recorded:
        return Work()
    runner = _runner(pipeline, options, Round(pipeline, options.name, options.anew))
    for arm in options.arms:
        runner.estimate(polls(pipeline, subjects, arm, options.name))
    return runner.work


def _ask(
    pipeline: Pipeline, subjects: Subjects, options: Options
) -> tuple[dict[str, Sheet], Work, bool]:
    """Each arm's votes, what they took, and whether an agent's may be out of date."""
    is_configured = options.agent is None and not options.embedded
    has_agents = is_configured and not all(member.model for member in pipeline.config.committee)
    has_agents |= options.version is not None
    asking = Round(pipeline, options.name, options.anew)
    runner = _runner(pipeline, options, asking)
    if has_agents:
        asking.note(complete=False)
    # What a named function imports may have been edited since its process began.
    end_hosts()
    sheets = {
        arm: live_sheet(pipeline, runner, subjects, arm, options.name) for arm in options.arms
    }
    work = runner.work
    if has_agents:
        asking.note(complete=not work.stopped and not work.unanswered)
    votes = len(subjects.titles) * len(runner.all_seats)
    return sheets, work, has_agents and not options.anew and work.calls < votes


def evaluate(pipeline: Pipeline, given: Input | None, options: Options) -> Evaluation:
    options.check()
    task, work, recorded, caveats = pipeline.config.task, Work(), None, list[str]()
    # Everything is read and checked before any call is paid for.
    against = None if options.against is None else str(options.against)
    baseline = None if against is None else archive.load_outcomes(pipeline.database, against)
    if options.log is not None:
        known = None if given is None else Subjects.read(pipeline.config, given)
        log = load_log(task, options.log, options.fields, options.passing, known, options.truth)
        subjects, recorded, caveats = log.subjects, log.recorded, log.caveats
        sheets = {"recorded": log.sheet}
    else:
        subjects = _read_cases(pipeline, given, options)
    ids, reused = masked_ids(subjects.titles), False
    if baseline:
        if set(ids).isdisjoint(baseline["id"]):
            raise InputError(f"The evaluation {against!r} has none of these cases.")
        check_same_kind(baseline, task.verdicts if options.log is None else log.sheet.verdicts)
    if options.votes is not None:
        sheet, recorded = recorded_sheet(task, subjects.titles, options.votes)
        sheets = {"recorded": sheet}
    elif options.log is None:
        sheets, work, reused = _ask(pipeline, subjects, options)
    main = list(sheets)[-1]
    of_the_task = tuple(sheets[main].verdicts) == task.verdicts
    truth = _truth(subjects, task.verdicts) if of_the_task else None
    sheets = {arm: _graded(sheet, truth) for arm, sheet in sheets.items()}
    outcomes = {arm: outcomes_of(ids, sheet, truth) for arm, sheet in sheets.items()}
    summaries = {arm: summarise(sheet, truth) for arm, sheet in sheets.items()}
    sheet = sheets[main]
    gaps = _gaps(subjects, outcomes[main])
    summary = {
        "memory": main,
        "complete": not work.stopped and not work.unanswered,
        "caveats": [*caveats, *_caveats(gaps)],
        **explain_flips(sheet, ids),
        **summaries[main],
        "committee": rank_committees(sheet, truth, options.miss_cost) if of_the_task else None,
    }
    if len(sheets) > 1:
        summary["arms"] = {
            arm: summaries[arm] | {"comparison": compare(outcomes["none"], outcomes[arm])}
            for arm in sheets
        }
    number = archive.store(pipeline.database, options.name, summary, outcomes[main])
    summary = {"number": number, "name": options.name, **summary, **gaps, "reused_votes": reused}
    for flag in (name for name in ("flip", "split", "missed") if name in outcomes[main]):
        summary[f"{flag}_ids"] = [
            i for i, n in zip(ids, outcomes[main][flag], strict=True) if n == 1
        ]
    if sheet.passed is not None:
        never = (sheet.passed == 0).any(axis=1) & ~(sheet.passed == 1).any(axis=1)
        summary["never_pass_ids"] = [ids[row] for row in np.flatnonzero(never)]
    if baseline:
        summary["comparison"] = {"against": against} | compare(baseline, outcomes[main])
    return Evaluation(summary, work, recorded, subjects, sheet, truth, outcomes[main])


def _gaps(subjects: Subjects, outcomes: Outcomes) -> dict[str, list[str]]:
    """Where the cases, the votes and the truth do not meet."""
    ids = list(enumerate(outcomes["id"]))
    return {
        "unanswered_ids": [i for row, i in ids if outcomes["verdict"][row] is None],
        "no_truth_ids": [i for row, i in ids if subjects.truth and not subjects.truth_of(row)],
        "unmatched_truth_ids": subjects.unmatched_truth(),
    }


def _caveats(gaps: dict[str, list[str]]) -> list[str]:
    sentences = {
        "unanswered_ids": ("case", "No valid vote was cast on {}, which counts as an error: {}."),
        "no_truth_ids": ("case", "The truth leaves {} unscored: {}."),
        "unmatched_truth_ids": ("row", "No case matches {} of the truth: {}."),
    }
    return [
        sentence.format(counted(len(ids), noun), named(ids, 5))
        for name, (noun, sentence) in sentences.items()
        if (ids := gaps[name])
    ]


def _truth(subjects: Subjects, verdicts: tuple[str, ...]) -> Array | None:
    known = map(subjects.truth.get, subjects.titles)
    places = [verdicts.index(truth.verdict) if truth else UNMEASURED for truth in known]
    return np.array(places) if subjects.truth else None


def _graded(sheet: Sheet, truth: Array | None) -> Sheet:
    """A run passes if it gives the true verdict, unless a log has graded it."""
    if truth is None or sheet.passed is not None:
        return sheet
    return replace(sheet, passed=sheet.gives(truth))
