"""The endpoints that take alerts and read. Each is a thin call to the workspace."""

from collections.abc import Sequence
from contextlib import closing
from itertools import islice, takewhile
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import AwareDatetime, BaseModel, Field

from triage.admin.audit import AuditEntry
from triage.domain.decision import Decision
from triage.domain.outcome import Lane
from triage.domain.source import SOURCE_NAME
from triage.review.explain import Explanation
from triage.review.queue import QueueItem
from triage.service.access import MAY_ADD, Body, allowed, note_download
from triage.workspace import Workspace

router = APIRouter()

Limit = Annotated[int, Query(ge=1, le=5000)]
_ANY_CASES = {
    "requestBody": {
        "required": True,
        "description": "One alert or many, in any format that `triage add` reads.",
        "content": {
            "application/json": {"schema": {"type": ["object", "array"]}},
            "text/csv": {"schema": {"type": "string"}},
            "text/plain": {"schema": {"type": "string"}},
        },
    }
}


class Intake(BaseModel):
    added: int
    duplicates: int
    skipped: int
    rejected: int
    refs: Sequence[str] = Field(description="Of the cases added or known, in the order given.")
    rejections: list[str]


class Changes(BaseModel):
    decisions: list[Decision]
    cursor: int = Field(description="Give it as `since` for the changes that follow.")


@router.post("/cases", openapi_extra=_ANY_CASES)
def add_cases(
    workspace: Annotated[Workspace, MAY_ADD],
    body: Body,
    response: Response,
    source: Annotated[str | None, Query(pattern=f"^{SOURCE_NAME}$", max_length=100)] = None,
) -> Intake:
    """Store alerts. The answer comes once they are stored; it is 422 if none could be."""
    added = workspace.add(body, source=source)
    if added.rejected == sum(added.counts.values()) > 0:
        response.status_code = 422
    return Intake(**added.counts, refs=added.refs, rejections=list(map(str, added.rejections)))


@router.get("/cases/{id:path}")
def explain_case(workspace: Annotated[Workspace, allowed("show")], id: str) -> Explanation:
    """A case with its votes, precedents, rules and history."""
    return workspace.show(id)


@router.get("/decisions")
def list_changes(
    workspace: Annotated[Workspace, allowed("changes")],
    request: Request,
    since: Annotated[int, Query(ge=0, le=2**62)] = 0,
    limit: Limit = 1000,
) -> Changes:
    """The decisions that changed after a cursor, oldest change first."""
    found = list(workspace.changes(since, limit))
    if found:
        note_download(request, "GET /decisions", since=since)
    return Changes(decisions=found, cursor=found[-1].cursor if found else since)


@router.get("/decisions/{id:path}")
def get_decision(workspace: Annotated[Workspace, allowed("decision")], id: str) -> Decision:
    return workspace.decision(id)


@router.get("/queue")
def list_queue(
    workspace: Annotated[Workspace, allowed("queue")],
    lane: Lane = "disagreement",
    limit: Limit = 50,
) -> list[QueueItem]:
    return workspace.queue(lane, limit)


@router.get("/escalations")
def list_escalations(
    workspace: Annotated[Workspace, allowed("escalations")], limit: Limit | None = None
) -> list[Decision]:
    """The attacks that nobody has acknowledged, the most severe first."""
    return workspace.escalations(limit)


@router.post("/memory", openapi_extra=_ANY_CASES)
def recall_for(
    workspace: Annotated[Workspace, allowed("brief")], body: Body
) -> list[dict[str, Any]]:
    """For each case: the rules, precedents and related alerts to put in your agent's prompt."""
    return workspace.brief(body)


@router.get("/audit")
def list_audit(
    workspace: Annotated[Workspace, allowed("audit")],
    request: Request,
    since: AwareDatetime | None = None,
    who: str = "",
    action: str | None = None,
    limit: Limit = 1000,
) -> list[AuditEntry]:
    """Who did what, oldest first. For more, give a microsecond after the last as `since`."""
    with closing(workspace.audit(since, who, action)) as entries:
        found = list(islice(entries, limit))
        # One import gives many entries one time, and `since` could never get past them.
        found += takewhile(lambda entry: entry.time == found[-1].time, entries)
    note_download(request, "GET /audit", since=since)
    return found
