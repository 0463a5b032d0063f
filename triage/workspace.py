"""The Python API. The CLI, the console and the simulator all go through it."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from sqlalchemy import Connection, select

from triage.admin.audit import AuditEntry, keep_actions, read_audit, record
from triage.admin.destinations import DestinationState, destination_states, forget_pruned
from triage.admin.health import Health, check_health
from triage.admin.tokens import Tokens
from triage.domain.config import FILE_NAME, Config, load_config, workspace_folder
from triage.domain.decision import Decision
from triage.domain.errors import InputError
from triage.domain.people import acting
from triage.domain.progress import Progress, silent
from triage.domain.trust import Trust
from triage.pipeline.settings import Settings
from triage.pipeline.trust import trust_outlook
from triage.review.escalations import escalated_cases
from triage.review.queue import QueueItem, Totals, queue, totals
from triage.review.searching import Filter
from triage.store import Database
from triage.store.cases import find_case
from triage.store.changes import reading_current
from triage.store.database import configured_url
from triage.store.decisions import all_decisions, changed_decisions, load_decisions
from triage.store.service_state import load_value
from triage.store.shown import note_shown
from triage.store.tables import decisions
lazy from triage.admin.backup import back_up
lazy from triage.admin.prune import Pruned, prune
lazy from triage.cases.dispositions import History
lazy from triage.cases.intake import Added, add_cases, check_source
lazy from triage.cases.reading import Hints, Item, Reader
lazy from triage.cases.records import Input, name_of
lazy from triage.committee.runner import Work
lazy from triage.domain.case import Case
lazy from triage.domain.rule import Rule
lazy from triage.evaluation import archive
lazy from triage.evaluation.archive import Stored
lazy from triage.evaluation.comparison import compare
lazy from triage.evaluation.evaluate import Evaluation, Options, estimate, evaluate
lazy from triage.insight.drift import Drift, examine_drift
lazy from triage.insight.drift_watch import watch_for_drift
lazy from triage.insight.novelty import Novelty, score_cases
lazy from triage.insight.overview import Overview, take_overview
lazy from triage.insight.zones import Zone, map_zones
lazy from triage.pipeline import vote
lazy from triage.pipeline.learn import learn
lazy from triage.pipeline.pipeline import Pipeline
lazy from triage.pipeline.preview import Preview, preview
lazy from triage.pipeline.questions import brief
lazy from triage.review.api import Review
lazy from triage.review.explain import Explanation, explain
lazy from triage.review.prompt import CasePrompts, prompts_for
lazy from triage.review.run_result import RunResult
lazy from triage.rules.api import Rules
lazy from triage.rules.base_rules import BaseChange, sync_base_rules
lazy from triage.rules.feedback import Feedback
lazy from triage.rules.importing_labels import apply_held
lazy from triage.rules.lists import Lists


class Workspace:
    """One team's config, cases and memories. Wherever an `id` is taken, a `ref` will do too."""

    def __init__(
        self,
        folder: str | Path | None = None,
        progress: Progress = silent,
        *,
        trial_of: Self | None = None,
        config: Config | None = None,
        serving: bool = False,
        background: Callable[[], None] | None = None,
    ) -> None:
        """`trial_of` makes a scratch workspace, with the other's settings and cap on calls.

        So does a `config`, with those settings.
        Servers set `serving`, for short transactions. A `background` does the long work.
        """
        self.folder = workspace_folder(folder)
        path, url = self.folder / FILE_NAME, None if trial_of or config else configured_url()
        config = config or (trial_of.config if trial_of else load_config(path))
        self.database = Database(self.folder, url, background is not None, config.task.dismissal)
        self.tokens = Tokens(self.database)
        self._home, self._serving = trial_of or self, serving
        self._progress, self._background = progress, background
        own = config if url is None or path.exists() else None
        self._settings = Settings(self.database, own, self._home.folder, serving)
        if serving:
            # Before a server's threads can each make one.
            self.pipeline.progress = progress

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(
            self.database,
            self._settings,
            self._progress,
            home=self._home.database,
            serving=self._serving,
            background=self._background,
        )

    @property
    def rules(self) -> Rules:
        return Rules(self.pipeline)

    @property
    def feedback(self) -> Feedback:
        return Feedback(self.pipeline)

    @property
    def lists(self) -> Lists:
        return Lists(self.pipeline)

    @property
    def review(self) -> Review:
        return Review(self.pipeline)

    @property
    def config(self) -> Config:
        return self._settings.config

    @property
    def config_notice(self) -> str | None:
        """Set if decisions are not made under this folder's config."""
        return self._settings.notice()

    def _reading(self) -> AbstractContextManager[Connection]:
        return reading_current(self.database, lambda: self.pipeline.finish_backlog())

    def _read(self, cases: Input) -> list[Case]:
        return [item.case for item in Reader(self.config).read_all(cases, same_ids=True)]

    def add(
        self,
        *inputs: Input,
        source: str | None = None,
        labels: bool = False,
        fields: dict[str, str] | None = None,
        day_first: bool | None = None,
    ) -> Added:
        """Store the cases in these files, folders or lists of records.

        With `labels`, the dispositions that analysts gave them become one feedback import.
        `fields` gives the path of the id, title, time, severity or label.
        """
        history = History()
        reader = Reader(self.config, check_source(source), labels, Hints(fields or {}, day_first))
        added = self.store(reader.read_to_store(*inputs), history)
        if rows := history.rows():
            name = ", ".join(map(name_of, inputs))
            added.labels = self.feedback.import_file(rows, name=name, drafts=False).labels
        return added

    def store(self, cases: Iterable[Item], history: History | None = None) -> Added:
        self.pipeline.adopt_config()
        added = add_cases(
            self.database, self.config, cases, history or History(), self.pipeline.progress
        )
        apply_held(self.pipeline)
        return added

    def recall(self) -> None:
        """Decide what stored evidence can decide. No model is called."""
        self.pipeline.reconcile()

    def run(
        self,
        *,
        votes: Input | None = None,
        embedded: bool = False,
        revote: bool = False,
        dry_run: bool = False,
        max_cost: float | None = None,
    ) -> RunResult:
        """Decide all that is open, with the committee or with recorded `votes`."""
        if votes is not None and (embedded or revote or dry_run):
            raise InputError(
                "--votes calls no model, so it goes without --embedded, --revote and --dry-run."
            )
        pipeline, work = self.pipeline, Work()
        pipeline.adopt_config(take_charge=not dry_run)
        if self.config.base_rules and self._home is self and not dry_run:
            self._follow_base_rules()
        recorded = None if votes is None else vote.use_recorded_votes(pipeline, votes)
        pipeline.catch_up()
        if not recorded and (
            embedded or revote or self.config.committee or vote.waits_for_votes(pipeline)
        ):
            runner = pipeline.runner(embedded, max_cost)
            vote.consult_committee(pipeline, runner, revote=revote, dry_run=dry_run)
            work = runner.work
        self.learn()
        return RunResult(work, recorded, self.totals())

    def label(
        self,
        id: str,
        verdict: str,
        reason: str = "",
        *,
        analyst: str | None = None,
        rule: str = "",
        learn: bool = True,
    ) -> Decision:
        """Record a label and re-decide its recurrences. With `learn=False`, call `learn` later."""
        written = (
            Rule(rule, author=acting(analyst)).checked(self.config.task) if rule.strip() else None
        )
        (decision,) = self.review.label([id], verdict, reason, analyst=analyst).decisions
        if written:
            self.rules.save([replace(written, cases=[decision.id])])
        if learn:
            self.learn()
        return decision

    def learn(self) -> None:
        """Refit memory's opinion, and reorder the queue."""
        if not self.pipeline.hand_over():
            learn(self.pipeline)
            watch_for_drift(self.pipeline)

    def preview[T](self, change: Callable[[], T]) -> Preview[T]:
        """Make a change, such as a label, a rule or an import, see what moves, and roll it back."""
        return preview(self.pipeline, change)

    def escalations(self, limit: int | None = None) -> list[Decision]:
        """The attacks that nobody has acknowledged, the most severe first."""
        with self._reading() as connection:
            found = escalated_cases(connection, self.config.task, limit)
        note_shown(self.database, found)
        return found

    def acknowledge(self, *ids: str, analyst: str | None = None) -> int:
        """Take cases off Escalations, and return how many were on it."""
        return self.review.acknowledge(ids, analyst=analyst)

    def queue(self, lane: str = "disagreement", limit: int | None = None) -> list[QueueItem]:
        with self._reading() as connection:
            return queue(connection, lane, limit)

    def queue_item(self, id: str) -> QueueItem:
        """The item that a case waits in, with its twins."""
        with self._reading() as connection:
            own = select(*decisions.c["lane", "item"])
            lane, item = connection.execute(
                own.where(decisions.c.case_pk == find_case(connection, id))
            ).one()
            if lane and (found := queue(connection, lane, None, decisions.c.item == item)):
                return found[0]
        raise InputError(f"{id} waits in no queue.")

    def show(self, id: str) -> Explanation:
        return explain(self.pipeline, id, self._background is None)

    def prompt(self, id: str) -> CasePrompts:
        """What each member would be sent, with what is hidden and masked. No model is called."""
        return prompts_for(self.pipeline, id)

    def decision(self, id: str) -> Decision:
        with self._reading() as connection:
            pk = find_case(connection, id)
            return load_decisions(connection, [pk])[pk]

    def decisions(self, after: int = 0, only: Filter | None = None) -> Iterator[Decision]:
        """Every decision whose `serial` is above `after`, in the order of adding."""
        with self._reading() as connection:
            yield from all_decisions(connection, after, *(only or Filter()).conditions(connection))

    def changes(self, since: int = 0, limit: int | None = None) -> Iterator[Decision]:
        """The decisions whose `cursor` is above `since`, in the order of changing."""
        with self._reading() as connection:
            yield from changed_decisions(connection, since, limit)

    def totals(self) -> Totals:
        with self._reading() as connection:
            return totals(connection)

    def health(self) -> Health:
        with self._reading() as connection:
            return check_health(connection, self.config)

    def destinations(self) -> list[DestinationState]:
        with self.database.reading() as connection:
            return destination_states(connection, self.config)

    def sync_base_rules(
        self, *, dry_run: bool = False, override: str | None = None, author: str | None = None
    ) -> list[BaseChange]:
        """Take up the changes in the file that `base_rules` names, each after a trial."""
        if not (name := self.config.base_rules):
            raise InputError(f"{self.folder / FILE_NAME} names no file in `base_rules`.")
        path, override = self._home.folder / Path(name).expanduser(), (override or "").strip()
        who = acting(author) if override else author
        return sync_base_rules(self.pipeline, path, dry_run, override or None, who)

    def _follow_base_rules(self) -> None:
        """A broken file or a held change stops no triage."""
        with suppress(InputError):
            self.sync_base_rules()
        with self.database.reading() as connection:
            for problem in load_value(connection, "base rules").get("problems", []):
                logging.getLogger(__name__).warning("%s", problem)

    def overview(self) -> Overview:
        with self._reading() as connection:
            return take_overview(connection, self.config)

    def brief(self, cases: Input) -> list[dict[str, Any]]:
        """For an agent of your own: each case with its rules and precedents. Nothing is stored."""
        return brief(self.pipeline, self._read(cases))

    def trust(self) -> list[Trust]:
        with self._reading() as connection:
            return trust_outlook(connection, self.config)

    def novelty(self, cases: Input) -> Novelty:
        """Score cases against the labelled ones, and store nothing."""
        return score_cases(self.pipeline, self._read(cases))

    def drift(self, days: float | None = None) -> Drift:
        """Compare the last `days` with the time before. It may return decisions to provisional."""
        return examine_drift(self.pipeline, days)

    def zones(self, count: int | None = None) -> list[Zone]:
        return map_zones(self.pipeline, count)

    def evaluate(self, cases: Input | None = None, **options: Any) -> Evaluation:
        """Measure the committee's consistency. `evaluation.evaluate.Options` has the options."""
        return evaluate(self.pipeline, cases, Options(**options))

    def estimate_evaluation(self, cases: Input | None = None, **options: Any) -> Work:
        return estimate(self.pipeline, cases, Options(**options))

    def evaluations(self) -> list[Stored]:
        return archive.list_stored(self.database)

    def compare_evaluations(self, before: str | int, after: str | int) -> dict[str, Any]:
        return compare(*(archive.load_outcomes(self.database, str(e)) for e in (before, after)))

    def audit(
        self,
        since: datetime | None = None,
        who: str = "",
        action: str | None = None,
        newest: int | None = None,
    ) -> Generator[AuditEntry]:
        """Who did what: oldest first, or that many of the `newest`, newest first."""
        with self.database.reading() as connection:
            yield from read_audit(connection, since, who, action, newest)

    def backup(self, to: str | Path) -> int:
        """`triage.admin.backup.restore` reads it. Returns the number of cases."""
        return back_up(self.database, self.folder, self.config, Path(to), self._progress)

    def prune(self, days: float, *, waiting: bool = False, dry_run: bool = False) -> Pruned:
        """Delete the unlabelled cases that are older than this, and wait for nobody."""
        before = datetime.now(UTC) - timedelta(days=days)
        self.pipeline.finish_backlog()
        if not dry_run:
            keep_actions(self.database)
        done = prune(self.database, self.config, before, waiting, dry_run, self.pipeline.progress)
        if done.deleted and not dry_run:
            with self.database.writing() as connection:
                forget_pruned(connection)
                record(connection, None, "prune", f"before {before:%F}", f"{done.deleted:,} cases")
        return done

    def close(self) -> None:
        self.database.close()
