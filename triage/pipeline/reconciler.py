"""Brings the stored decisions up to date with the stored evidence, nearest the analyst first.

A change record marks what it bears on. A marked case then gets its pattern, its group, the recall
of its pattern, and its decision. Each step is done for all cases of a priority before the next.
"""

from collections.abc import Callable

from sqlalchemy import Connection, func, select

from triage.domain.config import Config
from triage.pipeline.decide import decide_cases
from triage.pipeline.escalating import drop_groundless
from triage.pipeline.group import give_patterns, regroup
from triage.pipeline.impact import mark_impact
from triage.pipeline.precedents import PrecedentCache
from triage.pipeline.recall import recall_patterns, review_calibration, take_up_labels
from triage.pipeline.related import review_ubiquity
from triage.pipeline.rules_in_force import RulesInForce
from triage.pipeline.settings import stored_settings
from triage.pipeline.spot_checks import draw_for_trust
from triage.pipeline.trust import review_trust
from triage.store import among, load_state
from triage.store.backlog import Priority, Step, mark_patterns
from triage.store.changes import any_change, take_changes
from triage.store.tables import decisions, draws, due_cases, due_patterns, labels, recalls

_MAX_TWINS_AT_ONCE = 10

_NEXT_CASES = (
    select(*due_cases.c["priority", "step"]).order_by(*due_cases.c["priority", "step"]).limit(1)
)
_NEXT_PATTERNS = select(due_patterns.c.priority).order_by(due_patterns.c.priority).limit(1)


class Reconciler:
    def __init__(self, cache: PrecedentCache, batch: int, recall_batch: int) -> None:
        self._cache, self._batch, self._recall_batch = cache, batch, recall_batch
        self.forget()

    def forget(self) -> None:
        self._rules: tuple[Config, RulesInForce] | None = None

    def rules(self, connection: Connection) -> tuple[Config, RulesInForce]:
        """With the stored settings, which are the same in any process."""
        config = stored_settings(connection)
        if (
            not self._rules
            or self._rules[0] is not config
            or not self._rules[1].are_current(connection)
        ):
            self._rules = (config, RulesInForce(connection, config))
        return self._rules

    @staticmethod
    def has_work(connection: Connection) -> bool:
        return (
            any_change(connection)
            or bool(load_state(connection).draws_due)
            or any(connection.execute(query).first() for query in (_NEXT_CASES, _NEXT_PATTERNS))
        )

    def work(
        self,
        connection: Connection,
        until: Priority,
        limit: float,
        stop: Callable[[], bool] = lambda: False,
    ) -> int:
        """Work off the backlog to that priority, or about `limit` of it. Returns how much.

        It asks `stop` after each step.
        """
        # In this order, so that a rule whose expiry is taken up is no longer in force.
        changes = take_changes(connection)
        config, rules = self.rules(connection)
        if changes:
            mark_impact(connection, config, rules, changes)
        done = 0
        while done < limit and not (done and stop()):
            priority, step = connection.execute(_NEXT_CASES).first() or (len(Priority), Step.DECIDE)
            # Recall comes before the decisions of its priority, and after their grouping.
            recall = connection.scalar(_NEXT_PATTERNS)
            if recall is not None and recall <= until and (recall, Step.DECIDE) <= (priority, step):
                query = select(due_patterns.c.pattern).where(due_patterns.c.priority == recall)
                keys = connection.scalars(query.limit(self._recall_batch)).all()
                recall_patterns(connection, config, self._cache, keys, recall)
                done += len(keys)
            elif priority <= until:
                done += self._advance(connection, config, rules, priority, step)
            elif until == Priority.REST and load_state(connection).draws_due:
                draw_for_trust(connection, config)
            else:
                break
        return done

    def _advance(
        self, connection: Connection, config: Config, rules: RulesInForce, priority: int, step: int
    ) -> int:
        here = (due_cases.c.priority == priority) & (due_cases.c.step == step)
        query = select(due_cases.c.case_pk).where(here).order_by(due_cases.c.case_pk)
        pks = list(connection.scalars(query.limit(self._batch)))
        if step == Step.DECIDE:
            return self._decide(connection, config, rules, pks, priority)
        connection.execute(
            due_cases.update().where(here, due_cases.c.case_pk <= pks[-1]).values(step=step + 1)
        )
        if step == Step.PATTERN:
            keys = give_patterns(connection, config, rules, pks)
            mark_patterns(connection, among(recalls.c.pattern, keys))
            unfiled = select(due_cases.c.case_pk).where(
                due_cases.c.priority.in_(list(map(int, Priority))), due_cases.c.step == step
            )
            if connection.scalar(unfiled.limit(1)) is None:
                review_ubiquity(connection)
            return len(pks)
        regroup(connection, config, rules, pks)
        if priority == Priority.ACTED_ON:
            if take_up_labels(connection, config, rules, pks):
                drop_groundless(connection, rules, config.task.dismissal)
            if connection.scalar(query.limit(1)) is None:
                review_calibration(connection, config)
        return len(pks)

    def _decide(
        self,
        connection: Connection,
        config: Config,
        rules: RulesInForce,
        pks: list[int],
        priority: int,
    ) -> int:
        if len(pks) == self._batch:
            pks = self._with_twins(connection, pks)
        if priority < Priority.REST:
            due = select(due_patterns.c.pattern).join(
                decisions, decisions.c.pattern == due_patterns.c.pattern
            )
            if keys := set(
                connection.scalars(
                    due.where(among(decisions.c.case_pk, pks), decisions.c.label_pk.is_(None))
                )
            ):
                recall_patterns(connection, config, self._cache, keys, Priority.REST)
        connection.execute(due_cases.delete().where(among(due_cases.c.case_pk, pks)))
        decide_cases(connection, config, rules, self._cache, pks)
        # Only a label on a machine's decision or a drawn case, or a correction, bears on trust.
        checked = (
            select(labels.c.case_pk).where(among(labels.c.case_pk, pks)).group_by(labels.c.case_pk)
        )
        drawn = labels.c.case_pk.in_(select(draws.c.case_pk))
        checked = checked.having((func.max(labels.c.panel) > "") | (func.count() > 1) | drawn)
        if priority == Priority.ACTED_ON and connection.scalar(checked.limit(1)):
            review_trust(connection, config)
        return len(pks)

    def _with_twins(self, connection: Connection, pks: list[int]) -> list[int]:
        """Twins share their votes, which are then loaded once."""
        theirs = select(decisions.c.group_key).where(among(decisions.c.case_pk, pks))
        twins = select(due_cases.c.case_pk).join(
            decisions, decisions.c.case_pk == due_cases.c.case_pk
        )
        query = twins.where(
            due_cases.c.step == Step.DECIDE, decisions.c.group_key.in_(theirs.correlate(None))
        )
        return sorted({*pks, *connection.scalars(query.limit(_MAX_TWINS_AT_ONCE * self._batch))})
