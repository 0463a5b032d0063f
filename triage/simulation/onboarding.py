"""Stores a labelled history, replays it, and turns the replay into trust."""

import gc
import random
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from tempfile import TemporaryDirectory
from typing import Any, Literal

from sqlalchemy import func, select
lazy import loky  # type: ignore[import-untyped]

from triage.cases.intake import MAX_REFS
from triage.cases.items import Hints, Incoming
from triage.cases.records import Input, name_of
from triage.committee.runner import Work
from triage.domain.config import Config
from triage.domain.errors import TriageError
from triage.domain.progress import Progress, silent
from triage.domain.trust import Trust
from triage.pipeline.spot_checks import draw_audit
from triage.pipeline.trust import task_panel
from triage.rules.revoting import Approve
from triage.simulation.coverage import complete_periods
from triage.simulation.crediting import credit
from triage.simulation.history import LabelledHistory, name_in_history, read_history
from triage.simulation.replay import check_run, votes_by_case
from triage.simulation.results import Replayed
from triage.simulation.stream import Stream, replayed
from triage.store import chunks, last_pk, load_state
from triage.store.tables import cases, decisions
from triage.workspace import Workspace

# Enough for a committee that dismisses half of them to be trusted.
COMMITTEE_SAMPLE = 800
_LABEL_GROWTH = 0.01
_OWN_PROCESS_FROM = 3000
Coverage = Literal["complete", "sample", "partly", "chosen"]


@dataclass
class Onboarded:
    cases: int
    labels: int
    """Cases of the history that have a verdict."""
    coverage: Coverage
    """Whether all cases have a label, a random sample, all of some periods, or a chosen few."""
    counted: int
    """Cases whose replay counts toward trust."""
    import_number: int
    audit: int = 0
    """Spot checks that were drawn, as the labels were chosen."""
    estimate: Work | None = None
    """What the committee's sample takes at most."""
    work: Work | None = None
    """What it took, if it was approved."""
    sampled: int = 0
    trust: list[Trust] = field(default_factory=list)
    replayed: list[Replayed] = field(default_factory=list)
    checked: list[Replayed] = field(default_factory=list)
    """Those that count."""


def onboard(
    home: Workspace,
    *inputs: Input,
    truth: Input | None = None,
    sample: bool = False,
    approve: Approve | None = None,
    votes: Input | None = None,
    source: str | None = None,
    hints: Hints | None = None,
    analyst: str | None = None,
    progress: Progress | None = None,
) -> Onboarded:
    """`sample` says that the labels are a random sample. `approve` is shown any model's cost."""
    home.pipeline.adopt_config(take_charge=True)
    history = read_history(home.config, inputs, truth, source, hints)
    recorded = votes_by_case(votes) if votes is not None else None
    with _replaying(home.config, history, progress or home.pipeline.progress) as replay:
        refs = _store(home, history)
        rows = [
            {"id": refs[name], "verdict": verdict, "analyst": history.analysts.get(name, "")}
            for name, verdict in history.truth.items()
        ]
        name = ", ".join(map(name_of, inputs))
        number = home.feedback.import_file(rows, name=name, analyst=analyst, drafts=False).number
        found = replay.result()
    counted = {c.ref for c in found if c.truth} if sample else complete_periods(found)
    coverage: Coverage = (
        "complete"
        if len(counted) == len(found)
        else "sample"
        if sample
        else "partly"
        if counted
        else "chosen"
    )
    result = Onboarded(
        len(found), len(history.truth), coverage, len(counted), number, replayed=found
    )
    result.checked = checks = [case for case in found if case.ref in counted]
    credit(home, number, task_panel(home.config.task), checks, refs)
    if checks and (recorded or home.config.committee):
        _try_committee(home, history, checks, recorded, approve, refs, result)
    if coverage == "chosen" and home.config.memory.spot_check_rate:
        home.pipeline.catch_up()
        with home.pipeline.changing() as connection:
            result.audit = draw_audit(connection, home.config, last_pk(connection, cases))
    home.learn()
    result.trust = home.trust()
    return result


def _store(home: Workspace, history: LabelledHistory) -> dict[str, str]:
    """Returns each case's ref, by its name in the history."""
    refs: dict[str, str] = {}
    for part in chunks(history.cases, MAX_REFS):
        refs |= dict(zip(map(name_in_history, part), home.store(part).refs, strict=True))
    return refs


@contextmanager
def _scratch(config: Config, home: Workspace | None = None) -> Iterator[Workspace]:
    """It knows none of the workspace's labels and rules, which may come from the same history."""
    quiet = config.model_copy(
        update={"memory": config.memory.model_copy(update={"spot_check_rate": 0})}
    )
    with (
        TemporaryDirectory() as folder,
        closing(Workspace(folder, trial_of=home, config=quiet)) as scratch,
    ):
        yield scratch


def _replay(
    config: Config, history: LabelledHistory, progress: Progress = silent
) -> list[Replayed]:
    with _scratch(config) as scratch:

        def decide(arrivals: list[Incoming]) -> None:
            scratch.store(arrivals)
            scratch.recall()

        (stream := Stream(scratch, history.truth, _LABEL_GROWTH)).play(
            history.cases, decide, progress
        )
        return list(stream.cases.values())


@contextmanager
def _replaying(
    config: Config, history: LabelledHistory, progress: Progress
) -> Iterator[Future[list[Replayed]]]:
    """A long history is replayed on another core, while this one stores it."""
    if len(history.cases) < _OWN_PROCESS_FROM:
        (done := Future[list[Replayed]]()).set_result(_replay(config, history, progress))
        yield done
        return

    pool = loky.ProcessPoolExecutor(1, initializer=gc.set_threshold, initargs=(100_000,))
    try:
        yield pool.submit(_replay, config, replace(history, in_file=[]))
    except loky.BrokenProcessPool as error:
        raise TriageError(
            "The replay stopped, perhaps for lack of memory. Try a shorter history."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _try_committee(
    home: Workspace,
    history: LabelledHistory,
    checks: Sequence[Replayed],
    recorded: dict[str, list[dict[str, Any]]] | None,
    approve: Approve | None,
    refs: dict[str, str],
    result: Onboarded,
) -> None:
    """The cases that precedents left open are drawn first, as those are what it will be asked."""
    pool = [case for case in checks if case.truth and (recorded is None or case.id in recorded)]
    random.Random(home.config.memory.seed).shuffle(pool)
    pool.sort(key=lambda case: case.verdict is not None)
    names = {case.name for case in (pool if recorded else pool[:COMMITTEE_SAMPLE])}
    chosen = [item for item in history.cases if name_in_history(item) in names]
    if not chosen:
        return
    result.sampled = len(chosen)
    with _scratch(home.config, home) as scratch:
        scratch.pipeline.progress = home.pipeline.progress
        scratch.store(chosen)
        if recorded:
            run = scratch.run(votes=[vote for item in chosen for vote in recorded[item.case.id]])
        else:
            result.estimate = scratch.run(dry_run=True).work
            if not approve or not approve(result.estimate):
                return
            run = scratch.run()
            result.work = run.work
        # Twins share their votes, so they are one check.
        with scratch.database.reading() as connection:
            panel = load_state(connection).panel or ""
            firsts = set(
                connection.scalars(
                    select(func.min(decisions.c.case_pk)).group_by(decisions.c.group_key)
                )
            )
        voted = [
            replayed(d, history.truth, d.decided_by == "committee")
            for d in scratch.decisions()
            if d.serial in firsts
        ]
    credit(home, result.import_number, panel, voted, refs)
    check_run(run)
