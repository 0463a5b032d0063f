"""The endpoints for what analysts do with cases."""

from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from triage.domain.decision import Decision
from triage.domain.errors import InputError
from triage.service.access import Strict, actor_of, allowed, as_caller

router = APIRouter()

Words = Annotated[str, Field(max_length=10_000)]


class _Deed(Strict):
    analyst: str | None = Field(
        None, max_length=200, description="The token's name is recorded beside it."
    )


class LabelRequest(_Deed):
    id: str
    verdict: str
    reason: Words = ""


class UndoRequest(_Deed):
    id: str
    number: int | None = Field(
        None, description="From the case's `labels`. The default is your own newest."
    )


class ParkRequest(_Deed):
    id: str
    note: Words = Field(description="What information is missing.")


class Cases(_Deed):
    ids: list[str] = Field(min_length=1, max_length=5000)


class Acknowledged(BaseModel):
    acknowledged: int = Field(description="How many of them were on Escalations.")


class Parked(BaseModel):
    refs: list[str] = Field(description="The case, and the twins that waited with it.")


@router.post("/labels", dependencies=[allowed("label")])
def add_label(request: Request, label: LabelRequest) -> Decision:
    """Record an analyst's verdict. It becomes a precedent, so never send a machine's."""
    return as_caller(request, label.analyst).label(label.id, label.verdict, label.reason)


@router.post("/labels/undo", dependencies=[allowed("review.undo")])
def undo_label(request: Request, undo: UndoRequest) -> Decision:
    """Withdraw a label, and what was learned from it. Another's takes a lead, and its `number`."""
    workspace, name = as_caller(request, undo.analyst), actor_of(request, undo.analyst).recorded_as
    numbers = [
        label.number
        for label in workspace.show(undo.id).labels
        if (label.analyst == name if undo.number is None else label.number == undo.number)
    ]
    if not numbers:
        which = f"by {name}" if undo.number is None else f"numbered {undo.number}"
        raise InputError(f"{undo.id} has no label {which}.")
    workspace.review.undo(numbers[-1:])
    return workspace.decision(undo.id)


@router.post("/escalations/acknowledge", dependencies=[allowed("review.acknowledge")])
def acknowledge(request: Request, cases: Cases) -> Acknowledged:
    """Take cases off Escalations."""
    count = as_caller(request, cases.analyst).review.acknowledge(cases.ids)
    return Acknowledged(acknowledged=count)


@router.post("/escalations/unacknowledge", dependencies=[allowed("review.unacknowledge")])
def unacknowledge(request: Request, cases: Cases) -> list[Decision]:
    """Put them back."""
    workspace = as_caller(request, cases.analyst)
    workspace.review.unacknowledge(cases.ids)
    return [workspace.decision(id) for id in cases.ids]


@router.post("/queue/park", dependencies=[allowed("review.park")])
def park(request: Request, case: ParkRequest) -> Parked:
    """Take a case and its twins out of the queue, until they change."""
    workspace = as_caller(request, case.analyst)
    return Parked(refs=workspace.review.park(workspace.queue_item(case.id), case.note))


@router.post("/queue/unpark", dependencies=[allowed("review.unpark")])
def unpark(request: Request, cases: Cases) -> list[Decision]:
    """Return them to the queue."""
    workspace = as_caller(request, cases.analyst)
    workspace.review.unpark(cases.ids)
    return [workspace.decision(id) for id in cases.ids]
