"""The endpoints for rules."""

from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import AwareDatetime, Field

from triage.domain.rule import Rule, State
from triage.rules.editing import edited
from triage.rules.record import RuleRecord
from triage.rules.saving import Saved
from triage.rules.trial import Trial
from triage.service.access import Strict, allowed
from triage.workspace import Workspace

router = APIRouter()

RuleId = Annotated[int, Path(ge=1, le=2**31 - 1)]


class NewRule(Strict):
    text: str
    verdict: str | None = None
    when: str | None = None
    expires: AwareDatetime | None = None
    draft: bool = False
    always_ask: bool = False
    override: str | None = None


class RuleChange(Strict):
    text: str = ""
    verdict: str | None = None
    when: str | None = None
    expires: AwareDatetime | None = None
    state: State = "active"
    always_ask: bool = False
    version: int = Field(0, description="If the rule is no longer at this one, it is refused.")
    override: str | None = None


@router.get("/rules")
def list_rules(workspace: Annotated[Workspace, allowed("rules.list")]) -> list[RuleRecord]:
    return workspace.rules.list()


@router.post("/rules")
def add_rule(workspace: Annotated[Workspace, allowed("rules.add")], rule: NewRule) -> Saved:
    """An analyst must set `draft`. If `held` is set, the rule stays a draft, for that reason."""
    return workspace.rules.add(**rule.model_dump())


@router.patch("/rules/{id}")
def change_rule(
    workspace: Annotated[Workspace, allowed("rules.edit")], id: RuleId, change: RuleChange
) -> Saved:
    """Write a new version, with the parts given. `state` activates or retires it."""
    return workspace.rules.edit(id, **change.model_dump(exclude_unset=True))


@router.post("/rules/test")
def test_new_rule(workspace: Annotated[Workspace, allowed("rules.test")], rule: NewRule) -> Trial:
    """What this rule would do, with every case that would move. It stores nothing."""
    return workspace.rules.test(Rule(**rule.model_dump(exclude={"draft"})))[0]


@router.post("/rules/{id}/test")
def test_rule(
    workspace: Annotated[Workspace, allowed("rules.test")],
    id: RuleId,
    change: RuleChange | None = None,
) -> Trial:
    """What activating it would do, with any changes; or with the `state` retired, retiring it."""
    changes = {"state": "active"} | (change.model_dump(exclude_unset=True) if change else {})
    return workspace.rules.test(edited(workspace.rules.get(id), **changes))[0]
