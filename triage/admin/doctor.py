"""Checks that a workspace is ready: its config, its database and each member."""

import asyncio
from dataclasses import dataclass

from triage.committee.call_budget import CallBudget
from triage.committee.prices import price_of
from triage.committee.question import Question, Shown
from triage.committee.voter import Voter
from triage.domain.member_config import MemberConfig
from triage.pipeline.pipeline import NO_COMMITTEE, Pipeline
from triage.store.decisions import census

_PROBE = Shown("check", "Connection check", None, {"text": "All is well. Give any one verdict."})


@dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool
    detail: str


def examine(pipeline: Pipeline) -> list[Finding]:
    """Config and database have passed by the time there is a workspace to examine."""
    config = pipeline.config
    with pipeline.database.reading() as connection:
        stored = census(connection).by_status.total()
    findings = [
        Finding("config", True, f"verdicts: {', '.join(config.task.verdicts)}"),
        Finding("database", True, f"{pipeline.database.name}, {stored:,} cases"),
    ]
    if not config.committee:
        return [*findings, Finding("committee", False, NO_COMMITTEE)]
    budget = CallBudget(pipeline.database, config.max_calls_per_day, None)
    try:
        return findings + [
            asyncio.run(_probe(pipeline, member, budget)) for member in config.committee
        ]
    finally:
        budget.close()


async def _probe(pipeline: Pipeline, member: MemberConfig, budget: CallBudget) -> Finding:
    voter = Voter(member.model_copy(update={"retries": 0}), pipeline.folder, budget)
    try:
        cast = await voter.vote(Question(pipeline.config.task, _PROBE))
    finally:
        await voter.close()
    notes = [f"cases go to {voter.destination}"] if voter.destination else []
    if cast is None or cast.answer.reading.error:
        notes.append(str(cast.answer.reading.error if cast else voter.stopped))
        return Finding(member.title, False, "; ".join(notes))
    notes.append(f"answered in {cast.seconds:.1f} s")
    if member.model and "temperature" not in cast.answer.settings:
        notes.append("refuses temperature, so runs at its own")
    if price_of(member) is None:
        notes.append("price unknown")
    return Finding(member.title, True, "; ".join(notes))
