"""A stored case as the committee would get it, and what would be kept back."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import orjson
from sqlalchemy import select

from memory.noise import MASK, mask
from triage.cases.paths import decoded
from triage.committee.preview import MemberPrompt, preview
from triage.committee.secrets import mask_secrets
from triage.domain.case import Case
from triage.domain.fields import Field, flatten
from triage.domain.member_config import EMBEDDED_COMMITTEE
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.vote import next_question
from triage.store.cases import find_case, load_cases
from triage.store.decisions import load_decisions
from triage.store.tables import cases


@dataclass(frozen=True)
class CasePrompts:
    ref: str
    members: list[MemberPrompt]
    masked: list[str]
    """The fields in which a credential was masked."""
    hidden: list[Field]
    """The fields of the original record that no member is sent."""


def prompts_for(pipeline: Pipeline, name: str) -> CasePrompts:
    """With no committee, for the embedded models."""
    with pipeline.reading() as connection:
        pk = find_case(connection, name)
        case = load_cases(connection, [pk])[pk]
        original = connection.execute(select(cases.c.original).where(cases.c.pk == pk)).scalar_one()
        blind = load_decisions(connection, [pk])[pk].lane == "spot-check"
    question = next_question(pipeline, pk, case)
    # Precedents would give away what a spot check hides.
    question = replace(question, precedents=()) if blind else question
    members, masked = preview(question, pipeline.config.committee or EMBEDDED_COMMITTEE)
    return CasePrompts(case.ref, members, masked, _hidden(case, orjson.loads(original)))


def _hidden(case: Case, original: Any) -> list[Field]:
    record = _unpacked(original)
    gone = Counter(flatten(record)) - Counter(case.fields)
    paths = {path for path, value in gone if value not in (case.id, case.title)}
    # The case's time is sent too, but under its own name and in another form.
    times = [path for path, value in gone if path in paths and mask(path, value) == MASK]
    if case.time and len(times) == 1:
        paths.remove(times[0])
    shown = flatten(mask_secrets(record)[0])
    return [
        (path, masked)
        for (path, value), (_, masked) in zip(flatten(record), shown, strict=True)
        if path in paths and (path, value) in gone
    ]


def _unpacked(value: Any) -> Any:
    """With JSON inside text opened, as it is in a case."""
    if isinstance(value, str):
        value = decoded(value)
    if isinstance(value, dict):
        return {key: _unpacked(inner) for key, inner in value.items()}
    return [_unpacked(item) for item in value] if isinstance(value, list) else value
