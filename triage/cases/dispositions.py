"""The verdicts that analysts gave in another product, for `add --labels`."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from triage.cases.paths import first_text, texts_at, values_at
from triage.cases.sources import holds, spelled_like
from triage.cases.times import read_time
from triage.cases.verdict_fields import NO_VERDICT
from triage.cases.vocabulary import word_set, words
from triage.domain.source import Source
from triage.domain.task import Task, spelling

_MACHINES = word_set("automation automated automatic auto playbook soar xsoar bot system api")


@dataclass(frozen=True)
class Disposition:
    verdict: str | None
    unknown: str | None = None
    """A value that may be a verdict, but is not known as one."""
    withdrawn: bool = False
    """It has a verdict that no analyst stands behind, such as that of a reopened alert."""
    analyst: str = ""
    updated: float | None = None
    covers: dict[str, Disposition] = field(default_factory=dict)
    """An incident's alerts by id, each with what it says of itself inside the incident."""
    follows: str = ""
    """The id of the incident that an alert was judged in."""


def disposition_of(
    record: dict[str, Any],
    evidence: dict[str, Any],
    source: Source,
    task: Task,
    day_first: Callable[[], bool | None],
) -> Disposition:
    covers: dict[str, Disposition] = {}
    for path in source.covers:
        covers |= dict.fromkeys(texts_at(record, path), Disposition(None))
        holder, _, id_path = path.rpartition(".")
        for alert in values_at(record, holder) if holder else ():
            if isinstance(alert, dict) and (case_id := first_text(alert, [id_path])[1]):
                covers[case_id] = _own(alert, {}, source, task)
    updated = read_time(first_text(record, source.updated)[1], day_first)
    return replace(
        _own(record, evidence, source, task),
        updated=updated.timestamp() if updated else None,
        covers=covers,
        follows=first_text(record, source.follows)[1],
    )


def _own(
    record: dict[str, Any], evidence: dict[str, Any], source: Source, task: Task
) -> Disposition:
    verdict, unknown = _verdict(record, evidence, source, task)
    analyst = first_text(record, source.analyst)[1]
    closer = first_text(record, source.changed_by)[1] or analyst
    tests = source.no_dismissal if verdict == task.dismissal else source.no_escalation
    if (verdict or unknown) and (
        _MACHINES.intersection(words(closer.partition("@")[0]))
        or any(holds(test, record) for test in source.unless + tests)
    ):
        return Disposition(None, withdrawn=True)
    return Disposition(verdict, unknown, analyst=analyst or f"{source.name} export")


def _verdict(
    record: dict[str, Any], evidence: dict[str, Any], source: Source, task: Task
) -> tuple[str | None, str | None]:
    for path in source.label:
        texts, free_text = texts_at(record, path), path.endswith("tags")
        if free_text:
            texts = [tag for text in texts for tag in re.split(r",\s*", text)]
        found = {task.recognise(_meaning(text, source)) for text in texts} - {None}
        if found:
            return (found.pop(), None) if len(found) == 1 else (None, " and ".join(texts))
        # The first field that is filled has the last word: a tag may be older than it.
        # What stayed as evidence, such as `disposition: blocked`, is no disposition.
        if values_at(record, path) and not free_text and not values_at(evidence, path):
            return None, next((text for text in texts if _may_be_verdict(text, source)), None)
    return None, None


def _meaning(text: str, source: Source) -> str:
    return next(
        (means for like, means in source.meanings.items() if spelled_like(like, text)), text
    )


def _may_be_verdict(text: str, source: Source) -> bool:
    return spelling(text) not in NO_VERDICT | {""} and not any(
        spelled_like(like, text) for like in source.not_labels
    )


@dataclass
class History:
    """Gathers the dispositions of stored cases, and joins incidents to their alerts."""

    unknown: Counter[str] = field(default_factory=Counter)
    self_judged: set[tuple[str, str]] = field(default_factory=set)
    """Alerts that were stored earlier with a verdict of their own, by source and id."""
    _latest: dict[str, tuple[str, str, int, Disposition]] = field(default_factory=dict)

    def note(self, source: str, case_id: str, revision: int, found: Disposition) -> None:
        if found.unknown:
            self.unknown[found.unknown[:60]] += 1
        # A table of incidents gains a row at each update, and only the last one holds.
        key = f"{source}:{case_id}" + ("" if found.updated else f"@{revision}")
        known = self._latest.get(key)
        if known and (known[3].updated or 0) > (found.updated or 0):
            return
        if found.verdict or found.withdrawn or found.follows or found.updated or found.covers:
            self._latest[key] = source, case_id, revision, found

    def covered(self) -> set[tuple[str, str]]:
        return {
            (s, case_id) for s, _, _, found in self._latest.values() for case_id in found.covers
        }

    def rows(self) -> list[dict[str, str]]:
        """As rows of feedback. A case's own verdict goes before that of its incident."""
        own = {(s, i): d for s, i, _, d in self._latest.values() if d.verdict or d.withdrawn}
        labels: dict[str, Disposition] = {}
        for source, case_id, revision, found in self._latest.values():
            for alert_id, inside in found.covers.items():
                if (source, alert_id) in own:
                    continue
                if inside.verdict or inside.withdrawn:
                    labels[f"{source}:{alert_id}"] = inside
                elif found.verdict and (source, alert_id) not in self.self_judged:
                    labels[f"{source}:{alert_id}"] = found
            judged = found.verdict or found.withdrawn
            if given := found if judged else own.get((source, found.follows)):
                labels[f"{source}:{case_id}@{revision}"] = given
        return [
            {"id": ref, "verdict": found.verdict, "analyst": found.analyst}
            for ref, found in labels.items()
            if found.verdict
        ]
