"""Loads the evidence on cases, for the policy."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, select

from memory.recurrence import FEW_TWINS, LARGE_GROUPS, Recalled
from triage.domain.config import Config
from triage.domain.evidence import Evidence, Standards
from triage.domain.label import verdicts_given
from triage.domain.related import Related, kinds_of
from triage.domain.trust import Doubt
from triage.pipeline.precedents import load_patterns
from triage.pipeline.recall import recalled_from
from triage.pipeline.reopening import NewAlerts, unknown_to
from triage.pipeline.rules_in_force import RulesInForce, telling_words
from triage.store import Row, among, load_state, rows_of
from triage.store.cases import OTHER_REVISIONS
from triage.store.labels import label_histories, standing_actions
from triage.store.tables import (
    IS_PRECEDENT,
    cases,
    decisions,
    draws,
    escalations,
    groups,
    novelties,
    opinions,
    patterns,
    recalls,
)
from triage.store.votes import Round, Rounds, load_rounds

# Precedents within this similarity of the nearest must agree, to back a second round.
_AS_NEAR = 0.05
_PLACES = (FEW_TWINS, *LARGE_GROUPS)

_ROWS = (
    select(
        decisions,
        *groups.c["rules", "related"],
        *recalls.c["recalled", "withholds"],
        opinions.c.verdict.label("opinion"),
        *opinions.c["objects", "reliable"],
        *novelties.c["novel", "cluster"],
        escalations.c.verdict.label("escalated_as"),
        escalations.c.made_at.label("escalated_at"),
        draws.c.day.label("drawn"),
    )
    .join_from(decisions, groups, groups.c.key == decisions.c.group_key)
    .join(recalls, recalls.c.pattern == decisions.c.pattern)
    .outerjoin(opinions, opinions.c.group_key == decisions.c.group_key)
    .outerjoin(novelties, novelties.c.pattern == decisions.c.pattern)
    .outerjoin(escalations, escalations.c.case_pk == decisions.c.case_pk)
    .outerjoin(draws, draws.c.case_pk == decisions.c.case_pk)
    .order_by(decisions.c.case_pk)
)


class Gathered:
    """For some grouped cases: their stored decisions, and the evidence as it now is."""

    def __init__(
        self, connection: Connection, config: Config, rules: RulesInForce, case_pks: Sequence[int]
    ) -> None:
        self._connection, self._config, self._rules = connection, config, rules
        self.state = state = load_state(connection)
        self.standards = Standards(
            config.task.verdicts,
            (state.calibration or {}).get("labels_needed", Standards.labels_needed),
            set(map(tuple, state.trusted or ())),
            config.memory.spot_check_rate > 0,
        )
        self.rows: dict[int, Row] = {
            row.case_pk: row
            for row in rows_of(connection, _ROWS.where(among(decisions.c.case_pk, case_pks)))
        }
        self._open = [row for row in self.rows.values() if row.label_pk is None]
        self.rounds = load_rounds(connection, {row.group_key for row in self._open})
        self.surprised: set[int] = set()
        self.evidence = self._shared_by_groups()
        self._add_labels()
        self._add_actions()
        self._add_places()
        self._add_related()
        self._add_newer_rules()
        self._add_drift()

    def _shared_by_groups(self) -> dict[int, Evidence]:
        by_group = {row.group_key: row for row in self._open}
        cited = {
            pk for r in self.rounds.values() for b in r.second.ballots for pk, _, _ in b.precedents
        }
        labels, overruling = self._precedent_verdicts(cited), self._overruling(by_group.values())
        shared = {
            key: self._of_group(row, self.rounds[key], labels, overruling.get(row.pattern))
            for key, row in by_group.items()
        }
        found, panel_since = {}, self.state.panel_since or 0
        for row in self._open:
            found[row.case_pk] = evidence = Evidence(**shared[row.group_key])
            if row.escalated_as:
                evidence.escalated_as = row.escalated_as
                evidence.overriding = self._rules.overrides(row.rules, row.escalated_at or 0)
            evidence.drawn = row.drawn is not None
            evidence.came_later = row.added > evidence.recalled.since
            if evidence.can_revote and evidence.votes.asked:
                opened = self.rounds[row.group_key].first.ballots[0].opened_at.timestamp()
                evidence.rules_changed = self._rules.prompt_changed(opened, row.added, row.rules)
                evidence.committee_changed = (
                    not evidence.same_committee and opened < panel_since <= row.added
                )
        return found

    def _of_group(
        self, row: Row, rounds: Rounds, labels: dict[int, str], overruling: str | None
    ) -> dict[str, Any]:
        first, second, recalled = rounds.first, rounds.second, recalled_from(row.recalled)
        rules = self._rules.rules
        found = {
            "rules": self._rules.book.verdicts(row.rules),
            "always_ask": any(n in rules and rules[n].always_ask for n in row.rules),
            "overruling_label": overruling,
            "recalled": recalled,
            "opinion": row.opinion,
            "opinion_objects": bool(row.objects),
            "opinion_reliable": bool(row.reliable),
            "novel": row.novel,
            "withheld": row.withholds,
        }
        if not first.ballots:
            return found
        ballot, dismissal = first.ballots[0], self._config.task.dismissal
        shown = [*ballot.precedents, *(p for b in second.ballots for p in b.precedents)]
        return found | {
            "votes": first.tally,
            "confirming": first.tally.asked == 1 and first.tally.verdicts == (ballot.confirms,),
            "second_votes": second.tally,
            "precedents": _precedents_verdict(second, labels),
            "refused": first.refused or second.refused,
            "shortened": any(vote.shortened for vote in (*first.votes, *second.votes)),
            "unfinished": not ballot.closed,
            "can_revote": not ballot.recorded,
            "saw_attack": any(verdict != dismissal for _, verdict, _ in ballot.precedents),
            "saw_warning": any(
                pk == recalled.warning and verdict != dismissal for pk, verdict, _ in shown
            ),
            "same_committee": ballot.panel == self.state.panel,
        }

    def _precedent_verdicts(self, case_pks: Collection[int]) -> dict[int, str]:
        query = select(*decisions.c["case_pk", "precedent"]).where(IS_PRECEDENT)
        return dict(rows_of(self._connection, query.where(among(decisions.c.case_pk, case_pks))))

    def _overruling(self, rows: Collection[Row]) -> dict[str, str]:
        """For each pattern, the most serious label that was given against a rule in force."""
        if not (ruled := {row.pattern for row in rows if row.rules}):
            return {}
        query = select(*decisions.c["pattern", "overrules"]).where(
            decisions.c.label_pk > 0, decisions.c.overrules.is_not(None)
        )
        order = self._config.task.verdicts.index
        found = sorted(rows_of(self._connection, query), key=lambda row: order(row.overrules))
        return {pattern: verdict for pattern, verdict in found if pattern in ruled}

    def _add_labels(self) -> None:
        labelled = self.rows.keys() - self.evidence.keys()
        self._histories = label_histories(self._connection, labelled)
        for pk, history in self._histories.items():
            self.evidence[pk] = Evidence(labels=verdicts_given(history))
        other = OTHER_REVISIONS.selected_columns.other_pk
        query = OTHER_REVISIONS.add_columns(*decisions.c["labelled_as", "label_pk"]).join(
            decisions, decisions.c.case_pk == other
        )
        rows = rows_of(
            self._connection, query.where(among(cases.c.pk, [r.case_pk for r in self._open]))
        )
        for row in sorted((row for row in rows if row.label_pk), key=lambda row: row.label_pk):
            evidence = self.evidence[row.pk]
            evidence.revision_label = row.labelled_as
            if evidence.recalled.warning == row.other_pk:
                evidence.recalled = replace(evidence.recalled, warning=None)

    def _add_actions(self) -> None:
        """A later label ends a parking, and a later dismissal an acknowledgement."""

        def labelled_since(action: Row) -> set[str]:
            history = self._histories.get(action.case_pk, ())
            return {label["verdict"] for label in history if label["given_at"] > action.done_at}

        parked, acknowledged = standing_actions(self._connection, self.rows)
        for pk, action in parked.items():
            new_alerts = {*kinds_of(self.rows[pk].related)} - {*(action.related or ())}
            if not new_alerts and not labelled_since(action):
                self.evidence[pk].parked_in = action.subject
        for pk, action in acknowledged.items():
            if self._config.task.dismissal not in labelled_since(action):
                self.evidence[pk].acknowledged = action.subject

    def _add_places(self) -> None:
        """Only the twins before it count, so that a newcomer reopens none of them."""
        twin = decisions.alias()
        ordered = (
            select(twin.c.case_pk)
            .where(twin.c.pattern == recalls.c.pattern)
            .order_by(twin.c.case_pk)
        )
        bounds = (ordered.offset(place).limit(1).scalar_subquery() for place in _PLACES)
        dismissal = self._config.task.dismissal
        at_stake = [
            row
            for row in self._open
            if (found := self.evidence[row.case_pk]).recalled.labels
            or dismissal in (found.opinion, *found.second_votes.verdicts)
        ]
        if not at_stake:
            return
        query = select(recalls.c.pattern, *bounds).where(
            among(recalls.c.pattern, {row.pattern for row in at_stake}),
            ordered.offset(_PLACES[0]).limit(1).scalar_subquery().is_not(None),
        )
        firsts = {pattern: pks for pattern, *pks in rows_of(self._connection, query)}
        for row in at_stake:
            for place, first in zip(_PLACES, firsts.get(row.pattern, ()), strict=False):
                if first is not None and row.case_pk >= first:
                    self.evidence[row.case_pk].place = place + 1

    def _add_related(self) -> None:
        new: dict[str, tuple[list[Related], list[Related]]] = {}
        for row in self._open:
            if row.related and row.group_key not in new:
                recalled: Recalled = self.evidence[row.case_pk].recalled
                votes_saw = [b.related for b in self.rounds[row.group_key].first.ballots]
                precedents_saw = [recalled.familiar] if recalled.labels else []
                new[row.group_key] = (
                    unknown_to(precedents_saw, row.related),
                    unknown_to(votes_saw, row.related),
                )
        rows = [row for row in self._open if any(new.get(row.group_key, ()))]
        alerts = NewAlerts(self._connection, self._config, [row.moment for row in rows])
        for row in rows:
            evidence, (to_precedents, to_votes) = self.evidence[row.case_pk], new[row.group_key]
            evidence.new_to_precedents = alerts.first(to_precedents, row.moment)
            evidence.new_to_votes = alerts.first(to_votes, row.moment)
            self.surprised.add(row.case_pk)

    def _add_newer_rules(self) -> None:
        """One bears on every case that comes after it, and on earlier ones that share a word."""
        rules, found = self._rules, {}
        for row in self._open if rules.rules else ():
            recalled = self.evidence[row.case_pk].recalled
            dismissed = recalled.verdict == self._config.task.dismissal or recalled.reopened
            if dismissed and (newer := rules.newer_than(recalled.rules_seen, row.rules)):
                found[row.case_pk] = newer
        stored = load_patterns(self._connection, {self.rows[pk].pattern for pk in found})
        for pk, newer in found.items():
            row, evidence = self.rows[pk], self.evidence[pk]
            words, first = stored[row.pattern].words.tolist(), self.rounds[row.group_key].first
            answered = evidence.can_revote and (first.tally.quorum or first.refused)
            asked = first.ballots[0].opened_at.timestamp() if answered else 0
            began = [
                rules.began(rule.id)
                for rule in newer
                if rule.when
                or max(row.added, asked) > rules.began(rule.id)
                or any(not forms.isdisjoint(words) for forms in telling_words(rule.text))
            ]
            if began:
                evidence.newer_rule, evidence.came_after_rule = True, row.added > min(began)
                evidence.saw_rules = asked > max(began)

    def _add_drift(self) -> None:
        doubt, trusted = Doubt(**self.state.doubt or {}), self.standards.trusted
        if not trusted or not (doubt.sources or doubt.titles):
            return
        query = select(*patterns.c["key", "title"]).where(
            among(patterns.c.key, {row.pattern for row in self._open})
        )
        titles = dict(rows_of(self._connection, query))
        for row in self._open:
            self.evidence[row.case_pk].drifted = doubt.suspends(
                trusted, titles[row.pattern], row.moment or 0, row.added
            )


def _precedents_verdict(second: Round, labels: dict[int, str]) -> str | None:
    """What the nearest precedents in the prompt say, if they agree and their labels still stand."""
    shown = [precedent for ballot in second.ballots for precedent in ballot.precedents]
    if not shown or any(labels.get(pk) != verdict for pk, verdict, _ in shown):
        return None
    nearest = max(similarity for _, _, similarity in shown)
    verdicts = {verdict for _, verdict, similarity in shown if similarity >= nearest - _AS_NEAR}
    return str(verdicts.pop()) if len(verdicts) == 1 else None
