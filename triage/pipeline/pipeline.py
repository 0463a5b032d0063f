"""The store, the reconciler and the committee, put together."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from sqlalchemy import Connection, select

from triage.domain.config import Config
from triage.domain.errors import InputError
from triage.domain.member_config import EMBEDDED_COMMITTEE, MemberConfig
from triage.domain.progress import Progress
from triage.pipeline.precedents import PrecedentCache, load_patterns
from triage.pipeline.reconciler import Reconciler
from triage.pipeline.retrieval import Retrieval
from triage.pipeline.settings import Settings
from triage.store import Database, load_state
from triage.store.backlog import Priority
from triage.store.changes import reading_current
from triage.store.tables import groups, opinions
lazy from triage.committee.call_budget import CallBudget
lazy from triage.committee.runner import Runner

NO_COMMITTEE = (
    "There is no committee. Name a model with `triage init --model NAME`, such as "
    "openai/gpt-4o-mini, or try the loop with the small built-in models: add --embedded."
)
# Servers keep transactions short, as someone may be waiting for the lock.
_BATCH, _SERVER_BATCH = 2000, 200
# Among thousands of labels of its kind, one pattern takes milliseconds to recall.
_SERVER_RECALL_BATCH = 20
_BATCHES_AT_ONCE = 10


class Pipeline:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        progress: Progress,
        *,
        home: Database | None = None,
        serving: bool = False,
        background: Callable[[], None] | None = None,
    ) -> None:
        """Calls count against the limit in `home`. A `background` takes all but urgent work."""
        self.database, self.folder, self.progress = database, settings.folder, progress
        self.batch = _SERVER_BATCH if serving else _BATCH
        self.precedents = PrecedentCache()
        self._reconciler = Reconciler(
            self.precedents, self.batch, _SERVER_RECALL_BATCH if serving else _BATCH
        )
        self._home, self._background, self._settings = home or database, background, settings
        self.retrieval = Retrieval(database, self.precedents, self.config)

    @property
    def config(self) -> Config:
        return self._settings.config

    def adopt_config(self, take_charge: bool = False) -> None:
        if take_charge and self._settings.take_charge():
            self.retrieval = Retrieval(self.database, self.precedents, self.config)
        self._settings.adopt()

    def reading(self) -> AbstractContextManager[Connection]:
        return reading_current(self.database, self.finish_backlog)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self.precedents.lock:
            try:
                with self.database.writing() as connection:
                    yield connection
            except BaseException:
                self._forget()
                raise

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Whatever this thread does meanwhile is rolled back."""
        with self.precedents.lock:
            try:
                with self.database.rehearsal():
                    yield
            finally:
                self._forget()

    def _forget(self) -> None:
        # They may have seen labels and rules that were never committed.
        self._reconciler.forget()
        self.precedents.forget()

    @contextmanager
    def giving_way(self) -> Iterator[Connection]:
        """`writing` for a step of a long job, which then rests if it kept others waiting."""
        with self.writing() as connection:
            start = time.monotonic()
            yield connection
            in_the_way = self.database.others_wait(connection)
        if in_the_way:
            time.sleep(min(3 * (time.monotonic() - start), 1))

    @contextmanager
    def changing(self) -> Iterator[Connection]:
        """For a person's change. What is nearest to it is decided in the same transaction."""
        self.adopt_config()
        with self.writing() as connection:
            yield connection
            self.settle(connection)
            self._reconciler.work(connection, Priority.NEAR, 2 * self.batch)
        self.reconcile()

    def settle(self, connection: Connection) -> None:
        """Within `changing`: bring the cases acted on, and all labelled ones, up to date."""
        self._reconciler.work(connection, Priority.ACTED_ON, math.inf)

    def hand_over(self) -> bool:
        """Leave long work to the background, if there is one."""
        if not self._background or self.database.rehearsing:
            return False
        self._background()
        return True

    def reconcile(self) -> None:
        if not self.hand_over():
            self.catch_up()

    def catch_up(self) -> None:
        """Decide all that the stored evidence can decide, here and now."""
        self.adopt_config()
        self.finish_backlog()

    def finish_backlog(self) -> None:
        """`catch_up` under the stored settings, for those who only read."""
        done = 0
        while True:
            with self.database.reading() as connection:
                if not self._reconciler.has_work(connection):
                    return
                never_adopted = load_state(connection).settings is None
            if never_adopted:
                self.adopt_config()
            with self.giving_way() as connection:
                # A commit writes each touched page, so it waits until someone else does.
                wanted = partial(self.database.others_wait, connection)
                for _ in range(_BATCHES_AT_ONCE):
                    step = self._reconciler.work(connection, Priority.REST, self.batch, wanted)
                    self.progress("Deciding", done := done + step, None)
                    if step < self.batch or wanted():
                        break

    def preload(self) -> None:
        """Read now the precedents that labels on the queue will need."""
        queued = select(groups.c.pattern).join(opinions, opinions.c.group_key == groups.c.key)
        with self.precedents.lock, self.database.reading() as connection:
            keys = set(connection.scalars(queued.where(opinions.c.rank < 2 * self.batch)))
            found = load_patterns(connection, keys).values()
            self.precedents.recall_all(connection, self.config.task.dismissal, found)

    def runner(
        self,
        embedded: bool = False,
        max_cost: float | None = None,
        only: str | None = None,
        members: Sequence[MemberConfig] = (),
    ) -> Runner:
        """A runner for the committee or these `members`, or for one run of the one named `only`."""
        if not (committee := EMBEDDED_COMMITTEE if embedded else members or self.config.committee):
            raise InputError(NO_COMMITTEE)
        if only is not None:
            able = [member for member in committee if member.title == only and not member.embedded]
            if not able:
                raise InputError(
                    f"{only!r} is not a member in triage.toml, or is too small to write."
                )
            committee = (able[0].model_copy(update={"runs": 1}),)
        budget = CallBudget(self._home, self.config.max_calls_per_day, max_cost)
        return Runner(self.database, self.config.task, committee, self.folder, budget)
