"""`Workspace.feedback`: imports a file in one transaction, and can take it back as a whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from sqlalchemy import Connection, func, select

from memory.digest import digest
from triage.cases.records import Input, Rejection, name_of
from triage.domain.case import UnknownCase
from triage.domain.decision import Move
from triage.domain.errors import InputError
from triage.domain.fields import storable
from triage.domain.label import NewLabel
from triage.domain.people import acting
from triage.domain.rule import Rule
from triage.pipeline.labels import record_labels
from triage.pipeline.learn import learn
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.preview import preview
from triage.rules.api import Rules
from triage.rules.drafts import Draft, draft_rules, reword
from triage.rules.feedback_rows import FeedbackRow, read_feedback
from triage.rules.revoting import Approve
from triage.rules.saving import Saved, save_rules
from triage.store import among
from triage.store.cases import find_cases, names_a_revision
from triage.store.changes import record_change
from triage.store.labels import imported_on_other_revisions
from triage.store.rules import all_versions, current_rules
from triage.store.tables import held_labels, imports, labels


@dataclass
class Imported:
    number: int = 0
    labels: int = 0
    unchanged: int = 0
    waiting: list[str] = field(default_factory=list)
    """The ids of cases that are not here yet. Their labels are applied when they arrive."""
    rules: list[Saved] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    """Of a dry run: every case whose verdict, status or escalation would move."""


@dataclass(frozen=True)
class PastImport:
    number: int
    file: str
    analyst: str
    made_at: datetime
    undone_by: str | None


class Feedback:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def import_file(
        self,
        given: Input,
        *,
        name: str | None = None,
        analyst: str | None = None,
        columns: Mapping[str, str] | None = None,
        spellings: Mapping[str, str] | None = None,
        drafts: bool = True,
        word_with: str | None = None,
        activate: Approve | None = None,
        dry_run: bool = False,
    ) -> Imported:
        """Given `activate`, drafts are tested at a cost that it approves, and may turn on."""
        pipeline, analyst = self._pipeline, acting(analyst)
        rows, rejections = read_feedback(given, pipeline.config.task, columns, spellings)
        fingerprint = digest(
            *(str((r.id, r.verdict, r.comment, r.analyst, r.rule and r.rule.meaning)) for r in rows)
        )
        rows = [replace(row, analyst=row.analyst or analyst) for row in rows]
        with pipeline.database.reading() as connection:
            repeat = _known_import(connection, fingerprint) is not None
            known = [rule for rule in current_rules(connection).values() if rule.state != "retired"]
            found = find_cases(connection, [row.id for row in rows])
        ambiguous = {
            i
            for i, pk in found.items()
            if isinstance(pk, InputError) and not isinstance(pk, UnknownCase)
        }
        rejections += [
            Rejection(row.place, str(found[row.id])) for row in rows if row.id in ambiguous
        ]
        rows = [row for row in rows if row.id not in ambiguous]
        result = Imported(rejections=rejections)
        if not rows:
            return result
        wanted = (
            draft_rules(rows, known, pipeline.config.task, pipeline.retrieval)
            if drafts and not repeat
            else []
        )
        if word_with:
            runner = pipeline.runner(only=word_with)
            reword([] if dry_run else wanted, pipeline.config.task, runner)
        about = {"file": storable(name or name_of(given)), "analyst": analyst}

        def store() -> None:
            pipeline.reconcile()
            with pipeline.changing() as connection:
                self._store(connection, result, rows, wanted, fingerprint, about)

        if dry_run:
            result.moves = preview(pipeline, store).moves
            return result
        store()
        if activate:
            self._activate(result, activate)
        learn(pipeline)
        return result

    def _store(
        self,
        connection: Connection,
        result: Imported,
        rows: Sequence[FeedbackRow],
        drafts: Sequence[Draft],
        fingerprint: str,
        about: dict[str, str],
    ) -> None:
        labelled = [row for row in rows if row.id and row.verdict]
        if known := _known_import(connection, fingerprint):
            # Doing it again must not undo the corrections made since.
            result.number, result.unchanged = known, len(labelled)
            return
        result.number = origin = (connection.scalar(select(func.max(imports.c.number))) or 0) + 1
        connection.execute(
            imports.insert(),
            {"number": origin, "fingerprint": fingerprint, "made_at": datetime.now(UTC), **about},
        )
        found = find_cases(connection, [row.id for row in labelled])
        here = [(row, pk) for row in labelled if isinstance(pk := found[row.id], int)]
        earlier = imported_on_other_revisions(
            connection, [pk for row, pk in here if not names_a_revision(row.id)]
        )
        # An old row of a growing spreadsheet is about the revision that its analyst saw.
        new = [
            NewLabel(pk, row.verdict or "", row.analyst, row.comment, origin)
            for row, pk in here
            if names_a_revision(row.id) or (pk, row.verdict) not in earlier
        ]
        result.labels = len(record_labels(self._pipeline, connection, new))
        result.unchanged = len(here) - result.labels
        if absent := [row for row in labelled if not isinstance(found[row.id], int)]:
            held = [
                {
                    "origin": origin,
                    "id": r.id,
                    "verdict": r.verdict,
                    "analyst": r.analyst,
                    "reason": r.comment,
                }
                for r in absent
            ]
            connection.execute(held_labels.insert(), held)
            result.waiting = [row.id for row in absent]
        stated: dict[str, Rule] = {}
        for row in rows:
            if row.rule:
                rule = stated.get(row.rule.meaning) or replace(row.rule, author=row.analyst)
                stated[rule.meaning] = replace(
                    rule, cases=[*rule.cases, row.id] if row.id else rule.cases
                )
        # Old rows of a growing spreadsheet must not bring back what a lead has retired.
        retired = {
            r.meaning: set(r.cases)
            for r in current_rules(connection).values()
            if r.state == "retired" and not r.origin
        }
        if rules := [
            replace(rule, origin=origin)
            for rule in (*stated.values(), *(draft.rule for draft in drafts))
            if rule.meaning not in retired or not retired[rule.meaning].issuperset(rule.cases)
        ]:
            result.rules = save_rules(self._pipeline, connection, rules, cautious=True)

    def _activate(self, result: Imported, approve: Approve) -> None:
        rules = Rules(self._pipeline)
        drafts = [
            r.id
            for r in rules.list()
            if r.origin == result.number and r.state == "draft" and not r.when
        ]
        trials = rules.test(*drafts, approve=approve)
        if self._pipeline.config.committee and any(trial.revoted is None for trial in trials):
            return
        reasons = {
            t.rule.id: f"it breaks labelled cases ({', '.join(t.breaks[:5])})"
            for t in trials
            if t.breaks
        }
        reasons |= {
            t.rule.id: f"it contradicts rule {t.conflicts[0]}" for t in trials if t.conflicts
        }
        outcomes = [
            Saved(t.rule, False, reasons[t.rule.id], t) for t in trials if t.rule.id in reasons
        ]
        outcomes += rules.save(
            [replace(t.rule, state="active") for t in trials if t.rule.id not in reasons]
        )
        result.rules = list({saved.rule.id: saved for saved in (*result.rules, *outcomes)}.values())

    def apply_held(self) -> None:
        """Label the cases that have arrived since their feedback did."""
        with self._pipeline.database.reading() as connection:
            names = list(connection.scalars(select(held_labels.c.id)))
            if not any(isinstance(pk, int) for pk in find_cases(connection, names).values()):
                return
        self._pipeline.reconcile()
        with self._pipeline.changing() as connection:
            held = connection.execute(select(held_labels).order_by(held_labels.c.pk)).all()
            found = find_cases(connection, [row.id for row in held])
            due = {
                row.pk: NewLabel(pk, row.verdict, row.analyst, row.reason, row.origin)
                for row in held
                if isinstance(pk := found[row.id], int)
            }
            record_labels(self._pipeline, connection, list(due.values()))
            connection.execute(held_labels.delete().where(among(held_labels.c.pk, due)))

    def history(self) -> list[PastImport]:
        query = select(*imports.c["number", "file", "analyst", "made_at", "undone_by"]).order_by(
            imports.c.number
        )
        with self._pipeline.database.reading() as connection:
            return [PastImport(*row) for row in connection.execute(query)]

    def undo(self, number: int, *, analyst: str | None = None) -> Imported:
        """Withdraw an import's labels, retire the rules it made, and restore those it changed."""
        if not any(past.number == number and not past.undone_by for past in self.history()):
            raise InputError(f"There is no import {number} to undo. See `triage feedback list`.")
        analyst = acting(analyst)
        with self._pipeline.changing() as connection:
            undone = {"undone_by": analyst, "undone_at": datetime.now(UTC)}
            connection.execute(imports.update().where(imports.c.number == number), undone)
            connection.execute(held_labels.delete().where(held_labels.c.origin == number))
            case_pks = connection.scalars(
                select(labels.c.case_pk).where(labels.c.origin == number)
            ).all()
            record_change(connection, "withdrawals", set(case_pks))
            restored = [
                replace(rule, author=analyst) for rule in _without_import(connection, number)
            ]
            result = Imported(
                number, len(case_pks), rules=save_rules(self._pipeline, connection, restored)
            )
        learn(self._pipeline)
        return result


def _known_import(connection: Connection, fingerprint: str) -> int | None:
    query = select(imports.c.number).where(
        imports.c.fingerprint == fingerprint, imports.c.undone_by.is_(None)
    )
    number: int | None = connection.scalar(query)
    return number


def _without_import(connection: Connection, number: int) -> list[Rule]:
    """Each rule that the import touched, as it should stand without it."""
    standing = set(
        connection.scalars(select(imports.c.number).where(imports.c.undone_by.is_(None)))
    )
    histories: dict[int, list[Rule]] = {}
    for version in all_versions(connection):
        histories.setdefault(version.id, []).append(version)
    rules = []
    for history in (
        h for h in histories.values() if any(version.origin == number for version in h)
    ):
        wanted_elsewhere = history[0].origin is None or any(
            version.origin in standing for version in history
        )
        if not wanted_elsewhere:
            rules.append(replace(history[-1], state="retired", origin=number))
        elif history[-1].origin == number:
            rules.append(
                next(v for v in reversed(history) if v.origin is None or v.origin in standing)
            )
    return rules
