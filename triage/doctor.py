"""Checks that a workspace is ready: its config, its database and each member."""

import asyncio
from dataclasses import dataclass

from triage.committee.allowance import Allowance
from triage.committee.prices import price_of
from triage.committee.question import Question, Shown
from triage.committee.voter import Voter
from triage.config import MemberConfig
from triage.workspace import NO_COMMITTEE, Workspace

_PROBE = Shown("check", "Connection check", None, {"text": "All is well. Give any one verdict."})


@dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool
    detail: str


def examine(workspace: Workspace) -> list[Finding]:
    """Config and database have passed by the time there is a workspace to examine."""
    config = workspace.config
    findings = [
        Finding("config", True, f"verdicts: {', '.join(config.task.verdicts)}"),
        Finding("database", True, f"{workspace.database.name}, {workspace.totals().cases:,} cases"),
    ]
    if not config.committee:
        return [*findings, Finding("committee", False, NO_COMMITTEE)]
    allowance = Allowance(workspace.database, config.max_calls_per_day, None)
    try:
        return findings + [
            asyncio.run(_probe(workspace, member, allowance)) for member in config.committee
        ]
    finally:
        allowance.close()


async def _probe(workspace: Workspace, member: MemberConfig, allowance: Allowance) -> Finding:
    voter = Voter(member.model_copy(update={"retries": 0}), workspace.folder, allowance)
    try:
        cast = await voter.vote(Question(workspace.config.task, _PROBE))
    finally:
        await voter.close()
    if cast is None or cast.answer.reading.error:
        return Finding(
            member.title, False, str(cast.answer.reading.error if cast else voter.stopped)
        )
    notes = [f"answered in {cast.seconds:.1f} s"]
    if member.model and "temperature" not in cast.answer.settings:
        notes.append("refuses temperature, so runs at its own")
    if price_of(member) is None:
        notes.append("price unknown")
    return Finding(member.title, True, "; ".join(notes))
