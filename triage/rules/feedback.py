"""`Workspace.feedback`: imports a file of feedback, and can take it back."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from sqlalchemy import Connection, func, select

from memory.digest import digest
from triage.cases.records import Input, Rejection, name_of
from triage.domain.case import UnknownCase
from triage.domain.errors import InputError
from triage.domain.fields import storable
from triage.domain.people import acting
from triage.pipeline.learn import learn
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.preview import preview
from triage.rules.api import Rules
from triage.rules.feedback_rows import FeedbackRow, read_feedback
from triage.rules.imported import Imported, PastImport
from triage.rules.importing_labels import store_labels
from triage.rules.importing_rules import (
    MAX_TRIALS,
    activate_drafts,
    add_drafts,
    save_imported,
    stated_rules,
)
from triage.rules.revoting import Approve
from triage.rules.undoing import undo_import
from triage.store import among
from triage.store.cases import find_cases, load_cases
from triage.store.tables import decisions, imports, patterns

_SAMPLE_ROWS, _CASES_COMPARED = 5, 500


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
        """Given `activate`, drafts that show a benefit turn on. It approves the cost of any votes.

        In `columns`, an empty heading ignores that role. A dry run calls no model.
        """
        pipeline, analyst = self._pipeline, acting(analyst)
        file = read_feedback(
            given, pipeline.config.task, columns, spellings, self._our_reasons, self._detections
        )
        result = Imported(blank=file.blank, rejections=file.rejections, headings=file.headings)
        result.columns, result.sample = file.columns, file.rows[:_SAMPLE_ROWS]
        rows = [
            replace(r, analyst=r.analyst or analyst) for r in self._unambiguous(file.rows, result)
        ]
        if not rows:
            return result
        if word_with:
            pipeline.runner(only=word_with)
        about = {"file": storable(name or name_of(given)), "analyst": analyst}
        about["fingerprint"] = _fingerprint(file.rows)

        def store() -> None:
            self._store(rows, about, result, with_trials=dry_run)
            if drafts:
                result.rules += add_drafts(
                    pipeline, rows, result.number, None if dry_run else word_with
                )
            if activate:
                approve = (lambda work: False) if dry_run else activate
                outcomes = [*result.rules, *activate_drafts(pipeline, result, approve)]
                result.rules = list({saved.rule.id: saved for saved in outcomes}.values())

        if dry_run:
            result.moves = preview(pipeline, store).moves
        else:
            store()
            learn(pipeline)
        return result

    def _store(
        self,
        rows: Sequence[FeedbackRow],
        about: dict[str, str],
        result: Imported,
        with_trials: bool,
    ) -> None:
        """Labels and stated rules are one transaction, as a rehearsal is anyway."""
        pipeline, labelled = self._pipeline, [row for row in rows if row.id and row.verdict]
        pipeline.reconcile()
        with pipeline.changing() as connection:
            if known := _known_import(connection, about["fingerprint"]):
                # Doing it again must not undo the corrections made since.
                result.number, result.unchanged = known, len(labelled)
                return
            result.number = (connection.scalar(select(func.max(imports.c.number))) or 0) + 1
            connection.execute(
                imports.insert(), {"number": result.number, "made_at": datetime.now(UTC), **about}
            )
            store_labels(pipeline, connection, labelled, result)
            stated = stated_rules(pipeline, connection, rows, result)
            trials = Rules(pipeline).test(*stated[:MAX_TRIALS]) if with_trials else []
            result.rules = save_imported(pipeline, connection, stated, result.number)
            for place, trial in enumerate(trials):
                result.rules[place] = replace(result.rules[place], trial=trial)

    def _unambiguous(self, rows: list[FeedbackRow], result: Imported) -> list[FeedbackRow]:
        with self._pipeline.database.reading() as connection:
            found = find_cases(connection, [row.id for row in rows])
        faults = {
            i: e
            for i, e in found.items()
            if isinstance(e, InputError) and not isinstance(e, UnknownCase)
        }
        result.rejections += [Rejection(r.place, str(faults[r.id])) for r in rows if r.id in faults]
        return [row for row in rows if row.id not in faults]

    def _our_reasons(self, texts: Collection[str]) -> Collection[str]:
        query = select(decisions.c.reason).where(among(decisions.c.reason, texts)).distinct()
        with self._pipeline.database.reading() as connection:
            return set(connection.scalars(query))

    def _detections(self, pairs: Sequence[tuple[str, str]]) -> int:
        """How many of the texts are a stored title, or a value in the case beside them."""
        with self._pipeline.database.reading() as connection:
            found = find_cases(connection, [name for name, _ in pairs[:_CASES_COMPARED]])
            loaded = load_cases(connection, [pk for pk in found.values() if isinstance(pk, int)])
            query = select(patterns.c.title).where(among(patterns.c.title, {t for _, t in pairs}))
            names = {title.casefold() for title in connection.scalars(query.distinct())}
        names.update(
            value.strip().casefold() for case in loaded.values() for _, value in case.fields
        )
        titles = "\n".join({case.title.casefold() for case in loaded.values()})
        return sum(text.casefold() in names or text.casefold() in titles for _, text in pairs)

    def history(self) -> list[PastImport]:
        query = select(*imports.c["number", "file", "analyst", "made_at", "undone_by"])
        with self._pipeline.database.reading() as connection:
            return [
                PastImport(*row) for row in connection.execute(query.order_by(imports.c.number))
            ]

    def undo(self, number: int, *, analyst: str | None = None, dry_run: bool = False) -> Imported:
        """Withdraw an import's labels, retire the rules it made, and restore those it changed."""
        pipeline = self._pipeline
        if dry_run:
            found = preview(pipeline, lambda: self.undo(number, analyst=analyst), teaches=False)
            return replace(found.result, moves=found.moves)
        with pipeline.changing() as connection:
            result = undo_import(connection, number, acting(analyst))
        learn(pipeline)
        return result


def _fingerprint(rows: Sequence[FeedbackRow]) -> str:
    return digest(
        *(
            str((r.id, r.verdict, r.comment, r.analyst, r.rule and r.rule.meaning))
            + (r.rule.last_day if r.rule else "")
            for r in rows
        )
    )


def _known_import(connection: Connection, fingerprint: str) -> int | None:
    query = select(imports.c.number).where(
        imports.c.fingerprint == fingerprint, imports.c.undone_by.is_(None)
    )
    number: int | None = connection.scalar(query)
    return number
