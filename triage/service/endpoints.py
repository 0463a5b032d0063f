"""The API's endpoints. Each is a thin call to the workspace."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from triage.admin.tokens import Token
from triage.domain.decision import Decision
from triage.domain.outcome import Lane
from triage.domain.rule import State
from triage.domain.source import SOURCE_NAME
from triage.review.explain import Explanation
from triage.review.queue import QueueItem
from triage.rules.record import RuleRecord
from triage.rules.saving import Saved
from triage.service.access import MAY_ADD, MAY_READ, MAY_REVIEW, Body, Open

router = APIRouter()

Reviewer = Annotated[Token, MAY_REVIEW]
RuleId = Annotated[int, Path(ge=1, le=2**31 - 1)]
Limit = Annotated[int, Query(ge=1, le=5000)]
Name = Annotated[str, Field(max_length=200)]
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


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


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


class LabelRequest(_Strict):
    id: str
    verdict: str
    reason: str = Field("", max_length=10_000)
    analyst: Name | None = Field(None, description="The token's name is recorded beside it.")


class NewRule(_Strict):
    text: str
    verdict: str | None = None
    when: str | None = None
    expires: AwareDatetime | None = None
    draft: bool = False
    always_ask: bool = False
    override: str | None = None


class RuleChange(_Strict):
    text: str = ""
    verdict: str | None = None
    when: str | None = None
    expires: AwareDatetime | None = None
    state: State = "active"
    always_ask: bool = False
    version: int = Field(0, description="If the rule is no longer at this one, it is refused.")
    override: str | None = None


@router.post("/cases", dependencies=[MAY_ADD], openapi_extra=_ANY_CASES)
def add_cases(
    workspace: Open,
    body: Body,
    response: Response,
    source: Annotated[str | None, Query(pattern=f"^{SOURCE_NAME}$", max_length=100)] = None,
) -> Intake:
    """Store alerts. The answer comes once they are stored; it is 422 if none could be."""
    added = workspace.add(body, source=source)
    if added.rejected == sum(added.counts.values()) > 0:
        response.status_code = 422
    return Intake(**added.counts, refs=added.refs, rejections=list(map(str, added.rejections)))


@router.get("/cases/{id:path}", dependencies=[MAY_READ])
def explain_case(workspace: Open, id: str) -> Explanation:
    """A case with its votes, precedents, rules and history."""
    return workspace.show(id)


@router.get("/decisions", dependencies=[MAY_READ])
def list_changes(
    workspace: Open, since: Annotated[int, Query(ge=0, le=2**62)] = 0, limit: Limit = 1000
) -> Changes:
    """The decisions that changed after a cursor, oldest change first."""
    found = list(workspace.changes(since, limit))
    return Changes(decisions=found, cursor=found[-1].cursor if found else since)


@router.get("/decisions/{id:path}", dependencies=[MAY_READ])
def get_decision(workspace: Open, id: str) -> Decision:
    return workspace.decision(id)


@router.get("/queue", dependencies=[MAY_READ])
def list_queue(workspace: Open, lane: Lane = "disagreement", limit: Limit = 50) -> list[QueueItem]:
    return workspace.queue(lane, limit)


@router.get("/escalations", dependencies=[MAY_READ])
def list_escalations(workspace: Open, limit: Limit | None = None) -> list[Decision]:
    """The attacks that nobody has acknowledged, the most severe first."""
    return workspace.escalations(limit)


@router.post("/labels")
def add_label(workspace: Open, token: Reviewer, label: LabelRequest) -> Decision:
    """Record an analyst's verdict. It becomes a precedent, so never send a machine's."""
    analyst = f"{label.analyst} (by {token.name})" if label.analyst else token.name
    return workspace.label(label.id, label.verdict, label.reason, analyst=analyst)


@router.get("/rules", dependencies=[MAY_READ])
def list_rules(workspace: Open) -> list[RuleRecord]:
    return workspace.rules.list()


@router.post("/rules")
def add_rule(workspace: Open, token: Reviewer, rule: NewRule) -> Saved:
    """If `held` is set, the rule stays a draft, for that reason."""
    return workspace.rules.add(**rule.model_dump(), author=token.name)


@router.patch("/rules/{id}")
def change_rule(workspace: Open, token: Reviewer, id: RuleId, change: RuleChange) -> Saved:
    """Write a new version, with the parts given. `state` activates or retires it."""
    return workspace.rules.edit(id, author=token.name, **change.model_dump(exclude_unset=True))


@router.post("/memory", dependencies=[MAY_READ], openapi_extra=_ANY_CASES)
def recall_for(workspace: Open, body: Body) -> list[dict[str, Any]]:
    """For each case: the rules, precedents and related alerts to put in your agent's prompt."""
    return workspace.brief(body)
